"""Turning bags into a dataset's episodes. Start at `conversion`."""
