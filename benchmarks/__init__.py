"""Timings, side by side. Each module is a command: `python -m benchmarks.enhance --help`."""
