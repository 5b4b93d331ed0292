"""Judging a policy on held-out demonstrations, for any robot. Nothing here imports the twin, MuJoCo or torch."""

DEFAULT_FRAMES = 120
"""The most held-out frames that are compared by default. Each takes about four calls of the policy."""
