"""A workspace's folders, which episodes a round may use, and the records that each round stores.

It imports `data` and `presets`, and no torch.
"""
