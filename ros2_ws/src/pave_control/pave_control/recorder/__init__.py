"""The recorder's logic: sorting live messages into one bag for each episode, and counting those that were lost.

It writes through `pave_bags`, and does not import the controller.
"""
