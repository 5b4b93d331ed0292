"""Writing, finding, reading and recovering ROS bags, with no ROS installed.

The recorder, calibration and conversion all use it. It imports only `pave_core`.
"""
