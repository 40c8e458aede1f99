"""Perigee's benchmarks. docs/performance.md has the method, and `python3 -m bench --help` the options."""
