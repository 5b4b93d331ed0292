"""Measuring trained policies. These modules read a workspace, and nothing that trains imports them."""
