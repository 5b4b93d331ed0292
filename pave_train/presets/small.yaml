# Real pretrained weights, none of them gated, for a modest GPU.
name: small
encoder:
  {kind: dinov2, image_size_px: 224, weights: facebook/dinov2-small,
   width: 384, layers: 12, heads: 6, mlp_width: 1536, patch_px: 14}
target_encoder: {kind: vjepa2, image_size_px: 256, weights: facebook/vjepa2-vitl-fpc64-256}
language:
  kind: llama
  weights: HuggingFaceTB/SmolLM2-135M-Instruct
  tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
  vocabulary: 49152
  placeholder_id: 16
  width: 576
  layers: 30
  heads: 9
  kv_heads: 3
  mlp_width: 1536
  rope_theta: 100000
  norm_eps: 0.00001
  lora_rank: 32
  lora_alpha: 64
  lora_dropout: 0.1
  template: "<|im_start|>user\nWhat action should the robot take to {instruction}?<|im_end|>\n<|im_start|>assistant"
  placeholders: 16
  prompt_length: 96
decoder: {width: 512, layers: 8, heads: 8, mlp_width: 2048, state_width: 512, queries: 8, dropout: 0.1, state_dropout: 0.2}
max_delay: 8
prediction: {hidden_width: 1024}
base: {steps: 20000, batch_size: 32, learning_rate: 0.0002}
retrain: {steps: 10000, batch_size: 32, learning_rate: 0.0002}
critic:
  text: {weights: HuggingFaceTB/SmolLM2-135M-Instruct, width: 576}
  schedule:
    {steps: 8000, batch_size: 240, learning_rate: 0.0001, beta2: 0.95, warmup_share: 0.0625, final_share: 1,
     validations: 80, patience: 10}
