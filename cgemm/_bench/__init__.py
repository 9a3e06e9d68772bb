"""The benchmark behind `python -m cgemm bench`. docs/performance.md gives its method."""
