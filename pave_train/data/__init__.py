"""The dataset: its format, its masks, and conversion from bags."""
