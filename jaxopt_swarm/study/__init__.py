"""Sweeps, tuning, the bias audit, studies on disk, statistics, figures and reports."""
