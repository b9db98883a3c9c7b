#pragma once
#include "reduce.cuh"

template <class P>
struct RmsNorm : Op {
  Matrix<bf16> out = operand<bf16>(0), x = operand<bf16>(1), weight = operand<bf16>(2);
  Exchange<float> exchange{scratch()};

  // A warp for each head, or for each of many rows; else all warps for each row.
  DEVICE void finish() {
    if (P::width <= 256 || rows >= ROWS_BY_WARP) normalise_runs<32>();
    else normalise_runs<COMPUTE_THREADS>();
  }

  template <int THREADS>
  DEVICE void normalise_runs() {
    constexpr u32 TEAMS = COMPUTE_THREADS / THREADS;
#pragma unroll 1
    for (u32 run = warp % TEAMS; run / rows * P::width < out.columns; run += TEAMS)
      normalise<THREADS>(x[run % rows] + run / rows * P::width, out[run % rows] + run / rows * P::width);
  }

  template <int THREADS>
  DEVICE void normalise(const bf16* from, bf16* to) {
    float squares = 0;
    for_my_columns<THREADS>([&](int c) {
      const float4 v = load4(from + c);
      auto square = [&](int i, float value) {
        return P::width % 4 == 0 || c + i < P::width ? value * value : 0;
      };
      squares += (square(0, v.x) + square(1, v.y)) + (square(2, v.z) + square(3, v.w));
    });
    squares = THREADS == 32 ? reduce_lanes(squares, Plus{}) : exchange.reduce(squares, Plus{});
    const float scale = rsqrtf(squares * (1.0f / P::width) + P::eps);
    for_my_columns<THREADS>([&](int c) {
      const float4 v = load4(from + c), w = load4(weight[0] + c);
      store4(to + c, {v.x * scale * w.x, v.y * scale * w.y, v.z * scale * w.z, v.w * scale * w.w});
    });
  }

  template <int THREADS, class F>
  DEVICE void for_my_columns(F f) const {
#pragma unroll 4
    for (int turn = 0; turn < (P::width + 4 * THREADS - 1) / (4 * THREADS); turn++) {
      const int c = 4 * (turn * THREADS + thread % THREADS);
      if (P::width % (4 * THREADS) == 0 || c < P::width) f(c);
    }
  }
};
