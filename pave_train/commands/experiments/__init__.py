"""The commands that run the twin or another simulator."""
