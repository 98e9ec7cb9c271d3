"""The papers, the bias audit and the benchmarks. Run each from the checkout: python -m experiments.NAME."""
