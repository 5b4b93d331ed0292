# Learns the twin's task on two CPU cores, with nothing downloaded.
name: tiny
edition: 2
masks: {horizon: 10, local_offset: 15}
encoder: {kind: colour_moments, image_size_px: 64, hues: 6}
modulated: true
language:
  weights: random
  width: 64
  layers: 2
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
  kind: residual
  width: 256
  layers: 3
  mlp_width: 384
  dropout: 0
  state_dropout: 0
  output: actions
  relative: true
  conditioned: true
  flow_times: sampled
  huber: 0.1
  noise_skew: 3
  reads_visual: true
max_delay: 4
committed_stray: 0.7
short_chunks: true
prediction: {hidden_width: 32}
base: {steps: 4000, batch_size: 96, learning_rate: 0.004, optimiser: muon, muon_max_size: 64, weight_decay: 0.1}
retrain: {steps: 2000, batch_size: 96, learning_rate: 0.002, optimiser: muon, muon_max_size: 64, weight_decay: 0.1}
data_use: by_source
demonstration_share: 0.35
labels: {smoothing: 1, stages: 8, lost_ground_is_negative: true, positive_only_in_successes: true}
condition_dropout: 0.1
guidance: auto
cache: {frame_bits: 32}
compute: {micro_batch: 128, checkpointing: none, precision: fp32, save_minutes: 1}
critic:
  value: given_success
  demonstrations: true
  prediction_weights: [0.3]
  fusion_widths: [256, 128]
  head_width: 128
  input_dropout: 0.2
  input_noise: 1
  schedule: {steps: 1500, batch_size: 240, learning_rate: 0.002, weight_decay: 0.5}
