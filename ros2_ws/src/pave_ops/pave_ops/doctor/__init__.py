"""The checks of `pave doctor`. Other packages add theirs under the entry point group `pave.checks`."""
