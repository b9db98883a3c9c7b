#pragma once
#include "op.cuh"

template <class P>
struct Rope : Op {
  static constexpr u32 HALF = P::head_dim / 2;
  Matrix<bf16> out = operand<bf16>(0), x = operand<bf16>(1);
  Matrix<float> angles = operand<float>(2);

  DEVICE void finish() {
    for_each(out.rows, out.columns / 2, [&](int r, u32 pair) {
      const u32 i = pair % HALF, c = pair / HALF * P::head_dim + i;
      const float low = x[r][c], high = x[r][c + HALF], cos = angles[r][i], sin = angles[r][HALF + i];
      out[r][c] = low * cos - high * sin;
      out[r][c + HALF] = high * cos + low * sin;
    });
  }
};
