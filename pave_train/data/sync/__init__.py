"""Bringing bags and the safety log from the robot."""
