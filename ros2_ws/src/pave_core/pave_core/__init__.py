"""What the robot and the trainer must agree on: the profile, observations, messages, bundles and policies.

It imports no other package of PAVE, and neither ROS nor torch.
"""
