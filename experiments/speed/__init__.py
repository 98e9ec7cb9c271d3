"""The speed benchmark. Each measurement runs in a fresh process, so cold times and peak memory are real."""
