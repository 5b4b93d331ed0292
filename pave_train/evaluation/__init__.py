"""Judging a round from its recordings alone. Trials on the twin are in `pave_train.experiments`.

It imports `data`, `workspace` and `labelling`.
"""
