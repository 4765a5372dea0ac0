"""The benchmark behind `make bench`; docs/performance.md gives its method."""
