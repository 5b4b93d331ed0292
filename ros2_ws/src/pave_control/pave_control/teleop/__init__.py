"""An operator's input: the gamepad and the 6-axis mouse, button presses, and takeovers.

It imports `safety`, and not the controller.
"""
