#pragma once
#include "op.cuh"

template <class P>
struct Copy : Op {
  using T = typename P::T0;
  Matrix<T> out = operand<T>(0), x = operand<T>(1);

  DEVICE void finish() {
    for_each(out.rows, (out.columns * sizeof(T) + 15) / 16, [&](int r, int c) {
      reinterpret_cast<uint4*>(out[r])[c] = reinterpret_cast<const uint4*>(x[r])[c];
    });
  }
};
