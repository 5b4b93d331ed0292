"""Tabletop organization: its scene, and its scripted operator."""
