"""Offline work: datasets, models, training, labels, export and reports."""
