# Every key of a version 1 graph. Later releases must read this file unchanged.
version: 1
name: every-key
description: Uses each op once.
settings: {granularity: 4KB, context: [9, 3], sms: 3}
graph:
  inputs:
    x: [batch, 16]
  indices:
    tokens: {values: seeded, limit: 50}
    positions: {values: last, limit: context}
    chosen: {values: [1, 0], limit: 2}
  tables:
    rope: {kind: rope, rows: context, head_dim: 8, theta: 1e3}
    turns: {kind: values, values: [[1, 1, 0, 0], [0, 0, 1, 1]]}
  weights:
    table: [50, 16]
    bias: {shape: [50], std: 0.1}
  ops:
    - {name: embed, op: embedding, inputs: [table, tokens]}
    - {name: start, op: add, inputs: [x, embed]}
    - name: layers
      op: repeat
      count: 3
      inputs: [start]
      weights:
        scale: {shape: [16], mean: 1, std: 0.1}
      caches:
        kv: {rows: batch, kv_heads: 2, capacity: context, head_dim: 8}
      ops:
        - {name: norm, op: rms_norm, inputs: [start, scale], eps: 1e-6}
        - {name: angles, op: embedding, inputs: [rope, positions]}
        - {name: q, op: rope, inputs: [norm, angles]}
        - {name: attend, op: attention, inputs: [q, q, norm, kv, positions]}
        - {name: mix, op: silu_mul, inputs: [attend, start]}
    - {name: kept, op: copy, inputs: [layers]}
    - {name: turn, op: embedding, inputs: [turns, chosen]}
    - {name: turned, op: rope, inputs: [kept, turn]}
    - {name: logits, op: linear, inputs: [turned, table, bias], dtype: fp32}
    - {name: token, op: argmax, inputs: [logits]}
  outputs: [logits, token]
