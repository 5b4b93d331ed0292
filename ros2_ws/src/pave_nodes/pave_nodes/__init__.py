"""Thin rclpy nodes around `pave_control`, and the robot drivers."""
