"""Fitting the actor and the critics."""
