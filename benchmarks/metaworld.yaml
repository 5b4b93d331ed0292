# Five tasks of Meta-World, with one policy for each, from its expert's demonstrations. `make metaworld` installs it.
simulators:
  metaworld: {python: .venv-metaworld/bin/python}
tasks: [assembly, bin-picking, button-press, drawer-open, hammer]
demonstrations: 50
image_size_px: 128
preset: tiny
changes:
  - max_delay=0                     # the simulator waits for each chunk
seeds: [0, 1, 2]
rounds: 0
trials: 100
layouts: evaluation
execution: wait
