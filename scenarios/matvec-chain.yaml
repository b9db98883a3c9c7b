version: 1
name: matvec-chain
description: >-
  Eight matrix-vector products, each waiting for the one before. Watch the load lanes at each
  boundary: decoupled, the next matrix streams in while compute waits; coupled, they go idle.
graph:
  inputs:
    x: [batch, 2048]
  ops:
    - name: chain
      op: repeat
      count: 4
      inputs: [x]
      weights:
        first.weight: [2048, 2048]
        second.weight: [2048, 2048]
      ops:
        - {name: first, op: linear, inputs: [x, first.weight]}
        - {name: second, op: linear, inputs: [first, second.weight]}
  outputs: [chain]
