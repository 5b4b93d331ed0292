# Learns real scenes from about a hundred demonstrations, on a laptop. Its pretrained weights are not gated.
extends: tiny
name: compact
encoder: {kind: resnet, weights: microsoft/resnet-18, image_size_px: 96, layers: 2, width: 128, patch_px: 8}
keypoints: {count: 16, hidden_width: 32, value_width: 4}
language:
  kind: gpt_neox
  weights: EleutherAI/pythia-14m
  tokenizer: EleutherAI/pythia-14m
  vocabulary: 50304
  placeholder_id: 1
  width: 128
  layers: 2
  skipped_layers: 4
  heads: 4
  kv_heads: 4
  mlp_width: 512
  norm_eps: 0.00001
  lora_rank: 16
  lora_alpha: 16
  template: "<|endoftext|>{instruction}"
  placeholders: 1
  prompt_length: 48
prediction: {hidden_width: 64}
augmentation: {crop_share: 0.95, rotation_deg: 2, brightness: 0.3, contrast: 0.3, saturation: 0.3, copies: 1}
base: {steps: 0, scaled_steps: {steps: 6000, frames: 9000}, batch_size: 64, learning_rate: 0.003}
retrain: {steps: 0, scaled_steps: {steps: 3000, frames: 18000}, batch_size: 64, learning_rate: 0.0015}
cache: {frame_bits: 8}
compute: {precision: auto}
critic:
  prediction_weights: [0.3]
