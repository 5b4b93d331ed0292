"""The six nodes, and the parts that only one of them uses. Their logic is in `pave_control` and `pave_console`."""
