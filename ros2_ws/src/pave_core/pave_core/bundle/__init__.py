"""A policy bundle's files: its manifest, prompt format, normalisation and reference cases.

The runtimes and the policies import it, and it imports neither.
"""
