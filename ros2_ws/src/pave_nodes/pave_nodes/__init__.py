"""Thin rclpy nodes around `pave_control`, and the robot drivers."""

import os

# numpy reads this at import. Its workers spin after each tiny solve of the inverse kinematics, and take a whole core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
