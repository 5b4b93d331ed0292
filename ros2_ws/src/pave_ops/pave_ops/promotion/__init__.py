"""Choosing the policy that a robot's launch uses: the evidence for it, and the history of those before it."""
