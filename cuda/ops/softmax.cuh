#pragma once
#include "reduce.cuh"

template <class P>
struct Softmax : Op {
  using T = typename P::T0;
  Matrix<T> out = operand<T>(0), x = operand<T>(1);
  Exchange<float> exchange{scratch()};

  DEVICE void finish() {
#pragma unroll 1
    for (int r = 0; r < out.rows; r++) {
      float largest = x[r][0], sum = 0;
      for_each(1, P::width, [&](int, int c) { largest = fmaxf(largest, float(x[r][c])); });
      largest = exchange.reduce(largest, Larger{});
      for_each(1, P::width, [&](int, int c) { sum += expf(float(x[r][c]) - largest); });
      const float scale = __fdividef(1, exchange.reduce(sum, Plus{}));
      for_each(1, P::width, [&](int, int c) { out[r][c] = expf(float(x[r][c]) - largest) * scale; });
    }
  }
};
