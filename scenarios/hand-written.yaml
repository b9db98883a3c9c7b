version: 1
name: hand-written
description: >-
  Two matrix-vector products and a residual, as 14 real micro-ops on three SMs. Look for the tiles of
  the second product filling SM 2's slots while it still waits for h, then set flows=false to lose that.
settings:
  sms: 3
micro_ops:
  inputs:
    x: [1, 256]
  weights:
    w1: [512, 256]
    w2: [256, 512]
  results:
    h: [1, 512]
    y: [1, 256]
  nodes:
    - {id: x0, op: first, opcode: load, tensor: x, sm: 0}
    - {id: top, op: first, opcode: load_tiles, tensor: w1, rows: [0, 256]}
    - {id: top_x, op: first, opcode: linear, inputs: [x0, top]}
    - {id: h0, op: first, opcode: store, inputs: [top_x], tensor: h, columns: [0, 256]}

    - {id: x1, op: first, opcode: load, tensor: x, sm: 1}
    - {id: bottom, op: first, opcode: load_tiles, tensor: w1, rows: [256, 512]}
    - {id: bottom_x, op: first, opcode: linear, inputs: [x1, bottom]}
    - {id: h1, op: first, opcode: store, inputs: [bottom_x], tensor: h, columns: [256, 512]}

    - {id: h, op: second, opcode: load, tensor: h, after: [h0, h1], sm: 2}
    - {id: w2, op: second, opcode: load_tiles, tensor: w2}
    - {id: w2_h, op: second, opcode: linear, inputs: [h, w2]}
    - {id: x2, op: residual, opcode: load, tensor: x}
    - {id: sum, op: residual, opcode: add, inputs: [x2, w2_h]}
    - {id: y, op: residual, opcode: store, inputs: [sum], tensor: y}
