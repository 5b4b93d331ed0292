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
    minutes: 2.5                    # set it to what a base of the preset takes on your cores, encoding included
    chunk_size: 20                  # half a second; its default of 100 is longer than a demonstration
    executed_actions: 10
    arguments:
      # These two leave its updates as they are, and make them faster on a few CPU cores.
      - --num_workers=0
      - --policy.optimizer_fused=true
      # Its defaults are meant for 100,000 updates, so take the rest out for hours of training, or on a GPU.
      # These were chosen with one seed, on 30 validation starts each of hammer and button-press. They succeeded
      # 23 times, and the defaults 21 times at three times the L1 loss on hammer. The default size with a tenfold
      # learning rate never succeeded on hammer.
      - --policy.dim_model=128
      - --policy.n_heads=4
      - --policy.dim_feedforward=512
      - --policy.n_encoder_layers=2
      - --policy.use_vae=false
      - --policy.dropout=0
      - --policy.optimizer_lr=3e-4
      - --policy.optimizer_lr_backbone=3e-5
      - --accelerator.mixed_precision=bf16    # leave it out on a processor without bf16, where it is slower
