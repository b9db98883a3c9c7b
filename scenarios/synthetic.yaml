version: 1
name: synthetic
description: >-
  An irregular graph that gives only sizes and durations, so it computes no values. Look for the long
  branch's tiles being held back until route ends, while those of mix, which wait for nothing, load early.
settings:
  sms: 8
micro_ops:
  nodes:
    - {id: read, op: encode, kind: load, bytes: 2MB}
    - {id: encode, op: encode, flops: 4.0e8, after: [read]}
    - {id: features, op: encode, kind: store, bytes: 128KB, after: [encode]}
    - {id: route, duration_us: 4, after: [features]}

    - {id: long_weights, op: long, kind: load, bytes: 3MB, after: [route]}
    - {id: long, op: long, flops: 6.0e8, after: [long_weights]}
    - {id: refine, op: long, flops: 2.0e8, after: [long]}
    - {id: short_weights, op: short, kind: load, bytes: 48KB, after: [route]}
    - {id: short, op: short, flops: 1.2e7, after: [short_weights, features]}
    - {id: statistics, duration_us: 6, after: [features]}

    - {id: mixing_weights, op: mix, kind: load, bytes: 1MB}
    - {id: mix, op: mix, flops: 2.0e8, after: [mixing_weights, refine, short, route]}
    - {id: write, op: mix, kind: store, bytes: 256KB, after: [mix]}
    - {id: log, kind: store, bytes: 4KB, after: [statistics, short]}
