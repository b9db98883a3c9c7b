#pragma once
#include "op.cuh"

template <class P>
struct Affine : Op {
  using T = typename P::T0;
  Matrix<T> out = operand<T>(0), x = operand<T>(1);

  DEVICE void finish() {
    for_each(out.rows, out.columns, [&](int r, int c) { out[r][c] = float(x[r][c]) * P::scale + P::shift; });
  }
};
