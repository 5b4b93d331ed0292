"""Other formats than bags: Astribot's HDF5 files, and LeRobot datasets."""
