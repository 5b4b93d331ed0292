# Learns real scenes from about a hundred demonstrations, on a laptop. Its pretrained weights are not gated.
extends: tiny
name: compact
encoder: {kind: resnet, weights: microsoft/resnet-18, image_size_px: 96, layers: 1, width: 64, patch_px: 8}
keypoints: {count: 12, hidden_width: 48, value_width: 4}
language:
  kind: gpt_neox
  weights: EleutherAI/pythia-14m
  tokenizer: EleutherAI/pythia-14m
  vocabulary: 50304
  placeholder_id: 1
  width: 128
  layers: 1
  skipped_layers: 5
  heads: 4
  kv_heads: 4
  mlp_width: 512
  norm_eps: 0.00001
  lora_rank: 16
  lora_alpha: 16
  template: "<|endoftext|>{instruction}"
  placeholders: 1
  prompt_length: 48
# It infers within a tick, so it can look again often. A chunk that is planned far ahead misses its grasp.
committed_s: 0.1
executed_s: 0.25
# At the paper's weights the keypoints spread out to summarise the clutter, and find no object.
prediction: {hidden_width: 64, local_weight: 0.02, relative_weight: 0.02}
augmentation: {crop_share: 0.95, rotation_deg: 2, brightness: 0.3, contrast: 0.3, saturation: 0.3, copies: 1}
base: {steps: 0, scaled_steps: {steps: 4500, frames: 9000}, batch_size: 64, learning_rate: 0.003}
retrain: {steps: 0, scaled_steps: {steps: 2500, frames: 18000}, batch_size: 64, learning_rate: 0.0015}
cache: {frame_bits: 8}
compute: {precision: auto}
