"""What the scripted operator does in any task: demonstrating, judging progress, and deciding when to take over.

Its motions for one task are with that task, in `pave_sim.tasks`.
"""
