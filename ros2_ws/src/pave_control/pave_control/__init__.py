"""What runs in the robot's control loop and its recorder, as plain classes on injected clocks.

Start at `controller`, which decides what each tick commands, and `follower`, which is the driver's logic. The package
imports `pave_core` and `pave_bags`, and never ROS.
"""
