"""Will a round help? `figures` measures what can be known without a robot, and `verdict` says what it means."""
