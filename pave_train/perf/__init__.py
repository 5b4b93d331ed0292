"""The benchmarks of `pave bench` that run on a workstation."""
