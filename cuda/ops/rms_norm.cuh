#pragma once
#include "reduce.cuh"

template <class P>
struct RmsNorm : Op {
  Matrix<bf16> out = operand<bf16>(0), x = operand<bf16>(1), weight = operand<bf16>(2);
  Exchange<float> exchange{scratch()};

  // A warp for each head, or for each of many rows; else all warps for each row.
  DEVICE void finish() {
    if (P::width % 256 == 0 && P::width > 256 && rows >= ROWS_BY_WARP)
      for_each_run<32>(&RmsNorm::normalise_wide);
    else if (P::width <= 256 || rows >= ROWS_BY_WARP) for_each_run<32>(&RmsNorm::normalise<32>);
    else for_each_run<COMPUTE_THREADS>(&RmsNorm::normalise<COMPUTE_THREADS>);
  }

  template <int THREADS>
  DEVICE void for_each_run(void (RmsNorm::*normalise)(const bf16*, bf16*)) {
    constexpr u32 TEAMS = COMPUTE_THREADS / THREADS;
#pragma unroll 1
    for (u32 run = warp % TEAMS; run / rows * P::width < out.columns; run += TEAMS)
      (this->*normalise)(x[run % rows] + run / rows * P::width, out[run % rows] + run / rows * P::width);
  }

  // Half the instructions. The squares are the diagonal of a product, and the weight is applied in bf16.
  DEVICE void normalise_wide(const bf16* from, bf16* to) {
    const uint4 *values = reinterpret_cast<const uint4*>(from) + lane,
                *weights = reinterpret_cast<const uint4*>(weight[0]) + lane;
    float4 top = {}, bottom = {};
#pragma unroll 4
    for (int at = 0; at < P::width / 8; at += 32) {
      const uint4 v = values[at];
      mma(top, {v.x, v.z}, {v.y, v.w}, {v.x, v.z}), mma(bottom, {v.x, v.z}, {v.y, v.w}, {v.y, v.w});
    }
    const float squares = lane / 8 != lane % 4 ? 0 : lane / 4 % 2 ? top.y + bottom.w : top.x + bottom.z;
    const float scale = scale_of(reduce_lanes(squares, Plus{}));
    auto scaled = [&](u32 pair, u32 by) {
      return multiply_pairs(
          bf16_pair(__uint_as_float(pair << 16) * scale, __uint_as_float(pair & 0xffff0000) * scale), by);
    };
#pragma unroll 4
    for (int at = 0; at < P::width / 8; at += 32) {
      const uint4 v = values[at], w = weights[at];
      reinterpret_cast<uint4*>(to)[at + lane] = {scaled(v.x, w.x), scaled(v.y, w.y), scaled(v.z, w.z),
                                                 scaled(v.w, w.w)};
    }
  }

  static DEVICE float scale_of(float squares) { return rsqrtf(squares * (1.0f / P::width) + P::eps); }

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
    const float scale = scale_of(squares);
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
