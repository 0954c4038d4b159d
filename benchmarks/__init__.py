"""Time Hushring beside SPU: `python -m benchmarks --help`. docs/benchmarks.md has the method."""
