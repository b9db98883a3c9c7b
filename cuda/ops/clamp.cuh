#pragma once
#include "op.cuh"

template <class P>
struct Clamp : Op {
  using T = typename P::T0;
  Matrix<T> out = operand<T>(0), x = operand<T>(1);

  DEVICE void finish() {
    for_each(out.rows, out.columns, [&](int r, int c) {
      const float v = x[r][c], low = P::low, high = P::high;
      out[r][c] = v < low ? low : v > high ? high : v;  // NaN stays
    });
  }
};
