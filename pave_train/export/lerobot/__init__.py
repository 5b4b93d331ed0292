"""Writing LeRobot datasets: a plain copy of the episodes, or a round's mix for another trainer."""
