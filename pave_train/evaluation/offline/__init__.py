"""Judging a policy on held-out demonstrations, for any robot. Nothing here imports the twin, MuJoCo or torch."""

DEFAULT_FRAMES = 120
"""Each frame takes about four calls of the policy."""
