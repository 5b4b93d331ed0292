# Rounds on Meta-World from few demonstrations, with its experts as the scripted operator. `make metaworld` installs it.
simulators:
  metaworld: {python: .venv-metaworld/bin/python}
# Of five tasks with a grasp, these have the weakest bases. Assembly's and hammer's are above 65%.
tasks: [bin-picking, peg-insert-side, pick-place]
demonstrations: 10
image_size_px: 128
preset: compact
changes:
  - max_delay=0                     # the simulator waits for each chunk
  - critic.allow_one_outcome=true   # the operator may rescue every rollout of a round
seeds: [0, 1, 2]
rounds: 3
rollouts: 20
takeovers: true
more_demonstrations: [correcting, watching]
trials: 100
layouts: evaluation
execution: wait
