"""Estimates of a round's time and disk space, from a few timed steps of a throwaway actor. Nothing is stored."""
