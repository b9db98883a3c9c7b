version: 1
name: llama-3.2-1b
description: >-
  Llama-3.2-1B with seeded weights, 2.5 GB of bf16 a token. See how near the latency comes to the memory
  floor, and how much of that the coupled mode gives up.
model:
  model_type: llama
  vocab_size: 128256
  hidden_size: 2048
  intermediate_size: 8192
  num_hidden_layers: 16
  num_attention_heads: 32
  num_key_value_heads: 8
  head_dim: 64
  max_position_embeddings: 131072
  rms_norm_eps: 1.0e-5
  tie_word_embeddings: true
  rope_parameters:
    rope_type: llama3
    rope_theta: 500000
    factor: 32
    low_freq_factor: 1
    high_freq_factor: 4
    original_max_position_embeddings: 8192
