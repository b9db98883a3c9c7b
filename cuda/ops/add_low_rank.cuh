// The stream has, for each sequence in turn, a row of `rank` weights for each column. A thread takes 8
// weights.
#pragma once
#include "reduce.cuh"

template <class P>
struct AddLowRank : Op {
  static constexpr u32 LANES = P::rank / 8;  // for a row
  Matrix<bf16> out = operand<bf16>(0), y = operand<bf16>(1), thin = operand<bf16>(2);
  const float per_column = 1.0f / out.columns;
  u32 passed = 0;  // rows of weights

  DEVICE void tile(Tile tile) {
    const u32 vectors = tile.bytes / 16;
#pragma unroll 2
    for (u32 first = 32 * warp; first < vectors; first += COMPUTE_THREADS) {
      const u32 at = min(first + lane, vectors - 1), row = passed + at / LANES;
      const u32 r = (row + 0.5f) * per_column, c = row - r * out.columns;
      const bf16 *w = reinterpret_cast<const bf16*>(tile.data) + 8 * at, *t = thin[r] + 8 * (at % LANES);
      const float sum =
          reduce_lanes<LANES>(dot(load4(w), load4(t)) + dot(load4(w + 4), load4(t + 4)), Plus{});
      if (first + lane < vectors && at % LANES == 0) out[r][c] = float(y[r][c]) + sum;
    }
    passed += vectors / LANES;
  }

  static DEVICE float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
};
