#pragma once
#include "ops/argmax.cuh"

// Each thread counts the values that come before its own.
template <class P>
struct TopK : Op {
  Matrix<int> out = operand<int>(0);
  Matrix<float> x = operand<float>(1);

  DEVICE void finish() {
    for_each(out.rows, x.columns, [&](int r, int mine) {
      const u32 own = ordered(x[r][mine]);
      int rank = 0;
#pragma unroll 8
      for (int c = 0; c < x.columns; c++) rank += ordered(x[r][c]) >= own + (c >= mine);
      if (rank < P::k) out[r][rank] = mine;
    });
  }
};

template <class P>
struct MixExperts : Op {
  Matrix<bf16> out = operand<bf16>(0), results = operand<bf16>(1);
  Matrix<float> scores = operand<float>(2);
  Matrix<int> chosen = operand<int>(3);

  DEVICE void finish() {
    for_each(out.rows, out.columns, [&](int r, int c) {
      auto score = [&](int pick) { return scores[r][min(u32(chosen[r][pick]), scores.columns - 1u)]; };
      float sum = 0, total = 0;
#pragma unroll
      for (int pick = 0; pick < P::k; pick++) {
        const float weight = __expf(score(pick) - score(0));
        sum += weight * results[pick * out.rows + r][c], total += weight;
      }
      if (!P::normalised) {
        total = 0;
        for (int expert = 0; expert < scores.columns; expert++) total += __expf(scores[r][expert] - score(0));
      }
      out[r][c] = __fdividef(sum, total);
    });
  }
};
