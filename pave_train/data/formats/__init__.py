"""Other formats than bags: Astribot's HDF5 files, LeRobot datasets, and the benchmarks' demonstrations."""
