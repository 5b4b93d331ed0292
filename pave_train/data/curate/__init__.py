"""Counting a dataset, checking it for bad data, and turning what a user types into edits."""
