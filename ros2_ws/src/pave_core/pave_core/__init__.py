"""What the robot and the trainer must agree on."""
