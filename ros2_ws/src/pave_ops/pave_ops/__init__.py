"""What people run around the control loop: calibration, the doctor, evaluation plans, promotion and serving.

It imports `pave_core`, `pave_bags` and `pave_control`, and neither ROS nor torch.
"""
