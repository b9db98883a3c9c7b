version: 1
name: smollm2-135m
description: >-
  SmolLM2-135M with seeded weights. Its thirty thin layers move few bytes, so look at the waits
  between operators: hand-overs set the latency, not bandwidth.
model:
  model_type: llama
  vocab_size: 49152
  hidden_size: 576
  intermediate_size: 1536
  num_hidden_layers: 30
  num_attention_heads: 9
  num_key_value_heads: 3
  head_dim: 64
  max_position_embeddings: 8192
  rms_norm_eps: 1.0e-5
  tie_word_embeddings: true
  rope_parameters:
    rope_type: default
    rope_theta: 100000
