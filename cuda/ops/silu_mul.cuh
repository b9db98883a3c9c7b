#pragma once
#include "op.cuh"

template <class P>
struct SiluMul : Op {
  Matrix<bf16> out = operand<bf16>(0), gate = operand<bf16>(1), up = operand<bf16>(2);

  DEVICE void finish() {
    for_each(out.rows, out.columns, [&](int r, int c) {
      const float g = gate[r][c];
      out[r][c] = __fdividef(g, 1 + __expf(-g)) * float(up[r][c]);
    });
  }
};
