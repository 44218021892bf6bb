"""Timings: `python -m benchmarks.speed` and `python -m benchmarks.classroom`."""
