"""Pretrained weights: finding them, and loading them strictly."""
