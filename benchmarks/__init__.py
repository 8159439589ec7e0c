"""Benchmarks. Run each as `python -m benchmarks.NAME`; docs/speed.md has the figures."""
