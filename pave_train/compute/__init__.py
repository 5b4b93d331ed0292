"""What the actor's and the critics' training share: devices, processes, the optimiser and tensor files.

Of `pave_train` it imports only `presets`.
"""
