"""The benchmark behind `python -m cgemm bench`. docs/benchmark.md gives its method."""
