# `tiny` as workspaces from before its second edition know it: its decoder regresses, and its batches are the paper's.
name: tiny
masks: {horizon: 10, local_offset: 15}
encoder: {kind: colour_moments, image_size_px: 64, hues: 6}
language:
  weights: random
  width: 64
  layers: 3
  heads: 4
  kv_heads: 4
  mlp_width: 128
  lora_rank: 24
  lora_alpha: 48
  lora_dropout: 0
  template: "<start> {instruction}"
  placeholders: 2
  prompt_length: 9
decoder:
  width: 64
  layers: 2
  heads: 4
  mlp_width: 192
  state_width: 96
  queries: 1
  dropout: 0
  state_dropout: 0
  output: actions
  noise_skew: 4
max_delay: 4
committed_stray: 0.7
prediction: {hidden_width: 32}
base: {steps: 3000, batch_size: 64, learning_rate: 0.005, optimiser: muon, weight_decay: 0.1}
retrain: {steps: 1500, batch_size: 64, learning_rate: 0.002, optimiser: muon, weight_decay: 0.1}
cache: {frame_bits: 32}
compute: {micro_batch: 64, checkpointing: none, precision: fp32, save_minutes: 1}
critic:
  fusion_widths: [256, 128]
  head_width: 128
  input_dropout: 0.2
  input_noise: 1
  schedule: {steps: 1500, batch_size: 240, learning_rate: 0.002, weight_decay: 0.5}
