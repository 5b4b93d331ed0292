# Five tasks of Meta-World, with one policy for each, from its expert's demonstrations. `make metaworld` installs it.
simulators:
  metaworld: {python: .venv-metaworld/bin/python}
tasks: [assembly, bin-picking, button-press, drawer-open, hammer]
demonstrations: 50
image_size_px: 128
preset: compact
changes:
  - max_delay=0                     # the simulator waits for each chunk
seeds: [0, 1, 2]
rounds: 0
trials: 100
layouts: evaluation
execution: wait
act:
  ACT:                              # `make lerobot` installs it
    python: .venv-lerobot/bin/python
    minutes: 5                      # set it to what a base of the preset takes on your cores, encoding included
    chunk_size: 20                  # half a second; its default of 100 is longer than a demonstration
    executed_actions: 10
    # Both leave its updates as they are, and make them faster on a few CPU cores.
    arguments: [--num_workers=0, --policy.optimizer_fused=true]
