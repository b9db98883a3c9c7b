version: 1
name: mlp
description: >-
  One gated MLP block in Llama-3.2-1B's shapes. Look for tiles of the down projection being loaded
  before gate and up have finished, then turn fusion off to see what the small ops cost on their own.
graph:
  inputs:
    x: [batch, 2048]
  weights:
    norm.weight: {shape: [2048], mean: 1, std: 0.1}
    gate.weight: [8192, 2048]
    up.weight: [8192, 2048]
    down.weight: [2048, 8192]
  ops:
    - {name: norm, op: rms_norm, inputs: [x, norm.weight], eps: 1.0e-5}
    - {name: gate, op: linear, inputs: [norm, gate.weight]}
    - {name: up, op: linear, inputs: [norm, up.weight]}
    - {name: silu, op: silu_mul, inputs: [gate, up]}
    - {name: down, op: linear, inputs: [silu, down.weight]}
    - {name: residual, op: add, inputs: [x, down]}
  outputs: [residual]
