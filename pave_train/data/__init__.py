"""The dataset: its files, its edits and its masks, and the ways in which episodes get into it.

It imports nothing else of `pave_train`, and no torch.
"""
