"""The twin's built-in tasks. Each has a `scene`, which defines its `TASK`, and a scripted `operator`."""
