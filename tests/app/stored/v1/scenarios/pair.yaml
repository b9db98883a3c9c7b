# b waits for a
version: 1
name: pair
micro_ops:
  nodes:
  - {id: a, bytes: 4KB}
  - {id: b, duration_us: 2, after: a}
