version: 1
name: attention
description: >-
  Grouped-query attention over a 1,024-token cache, between its projections. Look for the output
  projection's weights loading during attention, and raise the context until the cache dominates.
settings:
  context: 1024
graph:
  inputs:
    x: [batch, 2048]
  indices:
    positions: {values: last, limit: context}
  tables:
    rope: {kind: rope, rows: context, head_dim: 64, theta: 500000}
  weights:
    q.weight: [2048, 2048]
    k.weight: [512, 2048]
    v.weight: [512, 2048]
    o.weight: [2048, 2048]
  caches:
    kv: {rows: batch, kv_heads: 8, capacity: context, head_dim: 64}
  ops:
    - {name: q, op: linear, inputs: [x, q.weight]}
    - {name: k, op: linear, inputs: [x, k.weight]}
    - {name: v, op: linear, inputs: [x, v.weight]}
    - {name: angles, op: embedding, inputs: [rope, positions]}
    - {name: q_rope, op: rope, inputs: [q, angles]}
    - {name: k_rope, op: rope, inputs: [k, angles]}
    - {name: attention, op: attention, inputs: [q_rope, k_rope, v, kv, positions]}
    - {name: o, op: linear, inputs: [attention, o.weight]}
  outputs: [o]
