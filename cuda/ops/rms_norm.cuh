#pragma once
#include "reduce.cuh"

template <class P>
struct RmsNorm : Op {
  static constexpr bool BY_WARP = P::width <= 256;  // a warp for each head; else all warps for each row
  static constexpr int THREADS = BY_WARP ? 32 : COMPUTE_THREADS,
                       TURNS = (P::width + 4 * THREADS - 1) / (4 * THREADS);
  Matrix<bf16> out = operand<bf16>(0), x = operand<bf16>(1), weight = operand<bf16>(2);
  Exchange<float> exchange{scratch()};

  DEVICE void finish() {
#pragma unroll 1
    for (int r = 0; r < out.rows; r++) {
#pragma unroll 1
      for (int c = BY_WARP ? warp * P::width : 0; c < out.columns;
           c += P::width * (COMPUTE_THREADS / THREADS))
        normalise(x[r] + c, out[r] + c);
    }
  }

  DEVICE void normalise(const bf16* from, bf16* to) {
    float squares = 0;
    for_my_columns([&](int c) {
      const float4 v = load4(from + c);
      auto square = [&](int i, float value) {
        return P::width % 4 == 0 || c + i < P::width ? value * value : 0;
      };
      squares += (square(0, v.x) + square(1, v.y)) + (square(2, v.z) + square(3, v.w));
    });
    squares = BY_WARP ? reduce_lanes(squares, Plus{}) : exchange.reduce(squares, Plus{});
    const float scale = rsqrtf(squares * (1.0f / P::width) + P::eps);
    for_my_columns([&](int c) {
      const float4 v = load4(from + c), w = load4(weight[0] + c);
      store4(to + c, {v.x * scale * w.x, v.y * scale * w.y, v.z * scale * w.z, v.w * scale * w.w});
    });
  }

  template <class F>
  DEVICE void for_my_columns(F f) const {
#pragma unroll 4
    for (int turn = 0; turn < TURNS; turn++) {
      const int c = 4 * (turn * THREADS + threadIdx.x % THREADS);
      if (P::width % (4 * THREADS) == 0 || c < P::width) f(c);
    }
  }
};
