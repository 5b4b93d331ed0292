"""Collecting a round: what the operator has set up, the count of its episodes, and starting the next."""
