version: 1
name: qwen3-8b
description: >-
  Qwen3-8B with seeded weights, 15 GB of bf16 a token. It has four more layers than Llama-3.1-8B and
  normalises each query and key head: look at what that adds around attention.
model:
  model_type: qwen3
  vocab_size: 151936
  hidden_size: 4096
  intermediate_size: 12288
  num_hidden_layers: 36
  num_attention_heads: 32
  num_key_value_heads: 8
  head_dim: 128
  max_position_embeddings: 40960
  rms_norm_eps: 1.0e-6
  tie_word_embeddings: false
  rope_parameters:
    rope_type: default
    rope_theta: 1000000
