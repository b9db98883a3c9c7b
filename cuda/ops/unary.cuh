#pragma once
#include "op.cuh"

enum class UnaryFunction {
  relu,
  gelu,
  gelu_tanh,
  silu,
  sigmoid,
  tanh,
  softplus,
  erf,
  exp,
  log,
  sqrt,
  rsqrt,
  reciprocal,
  square,
  abs,
  neg
};

template <class P>
struct Unary : Op {
  using T = typename P::T0;
  Matrix<T> out = operand<T>(0), x = operand<T>(1);

  DEVICE void finish() {
    for_each(out.rows, out.columns, [&](int r, int c) { out[r][c] = of(x[r][c]); });
  }

  // An exact quotient or root would put a call in the kernel. These are within 2 steps of fp32.
  DEVICE float of(float v) const {
    using F = UnaryFunction;
    switch (F(P::function)) {
      case F::relu:
        return v < 0 ? 0 : v;
      case F::gelu:
        return 0.5f * v * (1 + erff(v * 0.70710678f));
      case F::gelu_tanh:
        return 0.5f * v * (1 + tanhf(0.79788456f * (v + 0.044715f * v * v * v)));
      case F::silu:
        return __fdividef(v, 1 + expf(-v));
      case F::sigmoid:
        return __fdividef(1, 1 + expf(-v));
      case F::tanh:
        return tanhf(v);
      case F::softplus:
        return fmaxf(v, 0) + log1pf(expf(-fabsf(v)));
      case F::erf:
        return erff(v);
      case F::exp:
        return expf(v);
      case F::log:
        return logf(v);
      case F::sqrt:
        return __fdividef(1, rsqrtf(v));
      case F::rsqrt:
        return rsqrtf(v);
      case F::reciprocal:
        return __fdividef(1, v);
      case F::square:
        return v * v;
      case F::abs:
        return fabsf(v);
      case F::neg:
        return -v;
    }
    __builtin_unreachable();
  }
};
