version: 1
name: matmul
description: >-
  A 4096 x 4096 x 4096 product in bf16. Its floor is arithmetic, not memory: the compute lanes stay full, and
  it is the loads that wait, for a free slot.
graph:
  weights:
    a: {shape: [4096, 4096], std: 1}
    b: [4096, 4096]
  ops:
    - {name: product, op: matmul, inputs: [a, b]}
  outputs: [product]
