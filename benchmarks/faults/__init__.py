"""A seeded, bounded fault test on real processes, all on loopback: `python -m benchmarks.faults`."""
