"""The networks of the paper: the actor and the critic."""
