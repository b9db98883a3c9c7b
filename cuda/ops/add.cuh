#pragma once
#include "op.cuh"

template <class P>
struct Add : Op {
  Matrix<bf16> out = operand<bf16>(0), a = operand<bf16>(1), b = operand<bf16>(2);

  DEVICE void finish() {
    for_each(out.rows, out.columns, [&](int r, int c) { out[r][c] = float(a[r][c]) + float(b[r][c]); });
  }
};
