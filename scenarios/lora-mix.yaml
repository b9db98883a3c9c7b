version: 1
name: lora-mix
description: >-
  Llama-3.1-8B on eight sequences, each with its own rank-16 adapter on every projection. Search the chart for
  "lora" to see their products beside the base weights' stream.
settings: {batch: 8}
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
adapters:
  chat: {rank: 16}
  code: {rank: 16}
  french: {rank: 16}
  law: {rank: 16}
  maths: {rank: 16}
  medicine: {rank: 16}
  news: {rank: 16}
  sql: {rank: 16}
steps:
  - mix: [code]
  - mix: [chat, none, french, none, maths, none, news, none]
