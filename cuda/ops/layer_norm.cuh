#pragma once
#include "reduce.cuh"

template <class P>
struct LayerNorm : Op {
  Matrix<bf16> out = operand<bf16>(0), x = operand<bf16>(1);
  Matrix<bf16> weight = operand<bf16>(2), bias = operand<bf16>(2 + P::has_weight);
  Exchange<float> exchange{scratch()};

  DEVICE void finish() {
#pragma unroll 1
    for (int r = 0; r < out.rows; r++) {
      // Squares are taken about the mean, or a large mean would cancel the variance's digits.
      const float mean = mean_of([&](int c) { return float(x[r][c]); });
      auto centred = [&](int c) { return float(x[r][c]) - mean; };
      const float scale = rsqrtf(mean_of([&](int c) { return centred(c) * centred(c); }) + P::eps);
      for_each(1, P::width, [&](int, int c) {
        const float w = P::has_weight ? float(weight[0][c]) : 1, b = P::has_bias ? float(bias[0][c]) : 0;
        out[r][c] = centred(c) * scale * w + b;
      });
    }
  }

  template <class F>
  DEVICE float mean_of(F f) {
    float sum = 0;
    for_each(1, P::width, [&](int, int c) { sum += f(c); });
    return exchange.reduce(sum, Plus{}) * (1.0f / P::width);
  }
};
