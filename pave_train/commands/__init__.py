"""The offline subcommands of `pave`. Each imports heavy libraries only when it runs."""
