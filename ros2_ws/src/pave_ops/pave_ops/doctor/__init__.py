"""`pave doctor`. Other packages add their checks under the entry point group `pave.checks`."""
