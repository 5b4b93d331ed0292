"""Carrying out motion: a policy's chunks and their latency, and the controller's own slow motions.

It imports `safety`, and not the controller.
"""
