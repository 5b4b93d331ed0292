"""Measuring policies and rounds. No model, label or training step imports these modules."""
