"""Reading LeRobot datasets of versions 2.0 to 3.0. `pave_train.export.lerobot` writes them."""
