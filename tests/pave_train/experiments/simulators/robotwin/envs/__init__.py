"""Stands in for a checkout of RoboTwin, whose renderer and planner need a GPU."""
