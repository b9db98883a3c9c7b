version: 1
name: qwen3-0.6b
description: >-
  Qwen3-0.6B with seeded weights. Compare the layers, where SMs often wait for one another, with the
  final projection onto 151,936 tokens, which streams without a pause.
model:
  model_type: qwen3
  vocab_size: 151936
  hidden_size: 1024
  intermediate_size: 3072
  num_hidden_layers: 28
  num_attention_heads: 16
  num_key_value_heads: 8
  head_dim: 128
  max_position_embeddings: 40960
  rms_norm_eps: 1.0e-6
  tie_word_embeddings: true
  rope_parameters:
    rope_type: default
    rope_theta: 1000000
