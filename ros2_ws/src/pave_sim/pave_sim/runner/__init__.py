"""Whole episodes in lock step: the twin behind the real controller, driver logic and bag writer, without ROS."""
