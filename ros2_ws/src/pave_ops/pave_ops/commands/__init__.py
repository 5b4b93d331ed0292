"""The `pave` commands that need neither ROS nor the trainer."""
