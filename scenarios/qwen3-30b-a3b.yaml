version: 1
name: qwen3-30b-a3b
description: >-
  Qwen3-30B-A3B with seeded weights, which routes each token to 8 of 128 experts. Look for the loads of the
  experts, which cannot start until the router has picked them.
model:
  model_type: qwen3_moe
  vocab_size: 151936
  hidden_size: 2048
  moe_intermediate_size: 768
  num_experts: 128
  num_experts_per_tok: 8
  norm_topk_prob: true
  num_hidden_layers: 48
  num_attention_heads: 32
  num_key_value_heads: 4
  head_dim: 128
  max_position_embeddings: 40960
  rope_theta: 1000000.0
