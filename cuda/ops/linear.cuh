// The stream is a run of blocks of 8 weight rows, each a run of 8 x 32 chunks in fragment order. Weights are
// the rows of the mma and the sequences its columns. Warp w takes chunks w, w + 8, ... of each block,
// wherever the tiles end, so the sums are the same at any granularity and on any number of SMs.
#pragma once
#include "reduce.cuh"

template <class P>
struct Linear : Op {
  using Result = typename P::T0;
  static constexpr int CHUNK_BYTES = 512, UNROLL = 4, GROUPS = (P::rows + 7) / 8;  // of 8 sequences
  Matrix<Result> out = operand<Result>(0);
  Matrix<bf16> x = operand<bf16>(1), bias = operand<bf16>(2);
  WarpSums<8 * P::rows> sums{scratch(), (out.columns + 7u) / 8};
  const u32 chunks = (x.columns + 31u) / 32;
  const uint4 *low_inputs = row_of_inputs(0), *high_inputs = row_of_inputs(8);
  u32 chunk = 0;  // the next in the block
  float4 upper[GROUPS] = {}, lower[GROUPS] = {};

  // Columns of the mma that have no sequence repeat the last one: a broadcast, whose sums nobody reads.
  DEVICE const uint4* row_of_inputs(u32 first) const {
    return reinterpret_cast<const uint4*>(x[min(first + lane_id() / 4, P::rows - 1u)]) + lane_id() % 4;
  }

  DEVICE void tile(Tile tile) {
    u32 at = 0;
#pragma unroll 1
    do {
      const u32 count = min(min(tile.bytes / CHUNK_BYTES - at, chunks - chunk), u32(UNROLL * COMPUTE_WARPS));
      const u32 first = (warp - chunk) % COMPUTE_WARPS;
      multiply(reinterpret_cast<const uint4*>(tile.data) + (32 * (at + first) + lane_id()), chunk + first,
               count - first);
      at += count, chunk += count;
      if (chunk == chunks) end_block();
    } while (at < tile.bytes / CHUNK_BYTES);
  }

  // Every eighth of `count` chunks, the first of which is number `first` of its block.
  DEVICE void multiply(const uint4* weights, u32 first, int count) {
    const uint4 *low = low_inputs + 4 * first, *high = high_inputs + 4 * first;
    if (!P::ragged && count > (UNROLL - 1) * COMPUTE_WARPS) {
#pragma unroll
      for (int i = 0; i < UNROLL * COMPUTE_WARPS; i += COMPUTE_WARPS)
        accumulate(weights[32 * i], low + 4 * i, high + 4 * i, false);
      return;
    }
#pragma unroll 1
    for (int i = 0; i < count; i += COMPUTE_WARPS)
      accumulate(weights[32 * i], low + 4 * i, high + 4 * i, P::ragged && first + i == chunks - 1);
  }

  // The weights past a ragged row's end are zeros, but what lies beside them in the frame could be NaN.
  DEVICE uint4 within_row(uint4 v) const {
    const int valid = x.columns % 32 - 8 * (lane_id() % 4);
    auto keep = [&](u32 pair, int at) { return valid > at + 1 ? pair : valid > at ? pair & 0xffff : 0; };
    return {keep(v.x, 0), keep(v.y, 2), keep(v.z, 4), keep(v.w, 6)};
  }

  // A lane's 8 weights go in as they were loaded, with no moves between registers. So the mma's upper 8 rows
  // get half of each weight row and its lower 8 the other half, and each half is multiplied by its own
  // inputs.
  DEVICE void accumulate(uint4 w, const uint4* low, const uint4* high, bool ends_row) {
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
      uint4 v = group ? *high : *low;
      if (ends_row) v = within_row(v);
      mma(upper[group], {w.x, w.z}, {w.y, w.w}, {v.x, v.z});
      mma(lower[group], {w.x, w.z}, {w.y, w.w}, {v.y, v.w});
    }
  }

  DEVICE void end_block() {
    float* part = sums.part() + lane_id() / 4;
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
      const int sequence = 8 * group + 2 * (lane_id() % 4);
      if (sequence < P::rows) part[8 * sequence] = upper[group].x + lower[group].z;
      if (sequence + 1 < P::rows) part[8 * sequence + 8] = upper[group].y + lower[group].w;
      upper[group] = lower[group] = {};
    }
    chunk = 0;
    sums.next([&](u32 block, u32 index, float sum) {
      const u32 column = 8 * block + index % 8;
      out[index / 8][column] = P::has_bias ? sum + float(bias[0][column]) : sum;
    });
  }
};
