#pragma once
#include "reduce.cuh"

// An integer that ranks as the value does. As in NumPy, NaN is the largest.
DEVICE u32 ordered(float value) {
  const u32 bits = __float_as_uint(__fadd_rn(value, 0));  // the sum makes -0 and every NaN positive
  return bits >> 31 ? ~bits : min(bits, 0x7fc00000u) | 1u << 31;
}

// The first of `count` positions that has the largest value(position).
template <class Value>
DEVICE u32 first_largest(Exchange<u64>& exchange, int count, Value value) {
  u64 best = 0;
#pragma unroll 1
  for (u32 at = exchange.scratch.thread; at < count; at += COMPUTE_THREADS)
    best = max(best, u64(ordered(value(at))) << 32 | ~at);
  return ~u32(exchange.reduce(best, Larger{}));
}

template <class P>
struct ArgmaxChunks : Op {
  using T = typename P::T1;
  Matrix<float> out = operand<float>(0);
  Matrix<T> x = operand<T>(1);
  Exchange<u64> exchange{scratch()};

  DEVICE void finish() {
    for (int r = 0; r < out.rows; r++) {
      for (int chunk = 0; chunk < out.columns / 2; chunk++) {
        const T* values = x[r] + chunk * P::chunk;
        const int count = min(P::chunk, x.columns - chunk * P::chunk);
        const u32 best = first_largest(exchange, count, [&](u32 at) { return float(values[at]); });
        if (thread == 0)
          out[r][2 * chunk] = values[best],
                     out[r][2 * chunk + 1] = (first_column() / 2 + chunk) * P::chunk + best;
      }
    }
  }
};

template <class P>
struct ArgmaxMerge : Op {
  Matrix<int> out = operand<int>(0);
  Matrix<float> chunks = operand<float>(1);
  Exchange<u64> exchange{scratch()};

  DEVICE void finish() {
    for (int r = 0; r < out.rows; r++) {
      const u32 best = first_largest(exchange, chunks.columns / 2, [&](u32 at) { return chunks[r][2 * at]; });
      if (thread == 0) out[r][0] = chunks[r][2 * best + 1];
    }
  }
};
