"""The plumbing that all nodes share: names and qualities of service, parameters, timers and heartbeats.

It imports nothing else of `pave_nodes`.
"""
