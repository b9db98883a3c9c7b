version: 1
name: llama-3.1-8b
description: >-
  Llama-3.1-8B with seeded weights, 15 GB of bf16 a token. Bandwidth is the bound, so look for any moment at
  which the load lanes fall idle.
model:
  model_type: llama
  vocab_size: 128256
  hidden_size: 4096
  intermediate_size: 14336
  num_hidden_layers: 32
  num_attention_heads: 32
  num_key_value_heads: 8
  head_dim: 128
  max_position_embeddings: 131072
  rms_norm_eps: 1.0e-5
  tie_word_embeddings: false
  rope_parameters:
    rope_type: llama3
    rope_theta: 500000
    factor: 8
    low_freq_factor: 1
    high_freq_factor: 4
    original_max_position_embeddings: 8192
