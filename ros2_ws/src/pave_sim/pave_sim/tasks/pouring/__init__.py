"""Beaker pouring: its scene, and its scripted operator."""
