"""The one loop, and what is built on it: single runs, batches, devices, gradients and results."""
