"""What keeps the robot safe, and the evidence of it: the guard, the stop latch, the safety log and commissioning.

The controller and the follower import it, and it imports neither.
"""
