"""Reading and writing: stored files, users' YAML and CSV, and a terminal's tables and progress bars.

Of PAVE it imports only `pave_core.errors`.
"""
