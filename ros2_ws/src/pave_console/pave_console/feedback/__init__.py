"""What the console tells an operator whose press did nothing, or whose correction was too short."""
