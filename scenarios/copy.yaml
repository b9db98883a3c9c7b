version: 1
name: copy
description: >-
  128 MB through shared memory and out again, with no arithmetic to hide. Look for loads, copies and
  stores of different tiles side by side on one SM, and shrink the buffer until they take turns.
graph:
  inputs:
    x: [1, 67108864]
  ops:
    - {name: y, op: copy, inputs: [x]}
  outputs: [y]
