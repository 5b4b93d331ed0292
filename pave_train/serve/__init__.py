"""Other tools' checkpoints for `pave serve`, which finds each through the entry point group `pave.checkpoints`.

A model runs in its tool's own Python, so nothing here imports torch.
"""
