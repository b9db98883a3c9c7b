#pragma once
#include "op.cuh"

template <class P>
struct RotateHalf : Op {
  static constexpr u32 HALF = P::head_dim / 2;
  Matrix<bf16> out = operand<bf16>(0), x = operand<bf16>(1), cos = operand<bf16>(2), sin = operand<bf16>(3);

  DEVICE void finish() {
    for_each(out.rows, out.columns, [&](int r, u32 c) {
      const u32 i = c % P::head_dim;
      const float turned = i < HALF ? -float(x[r][c + HALF]) : float(x[r][c - HALF]);
      out[r][c] = float(x[r][c]) * float(cos[r][i]) + turned * float(sin[r][i]);
    });
  }
};
