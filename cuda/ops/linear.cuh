// The stream is a run of blocks of 8 weight rows, each a run of 8 x 32 chunks in fragment order. Weights are the
// mma's 8-column operand and the sequences its rows. Warp w takes chunks w, w + 8, ... of each block, wherever
// the tiles end, so the sums are the same at any granularity and on any number of SMs.
#pragma once
#include "reduce.cuh"

template <class P>
struct Linear : Op {
  using Result = typename P::T0;
  static constexpr int CHUNK_BYTES = 512, UNROLL = 4;
  Matrix<Result> out = operand<Result>(0);
  Matrix<bf16> x = operand<bf16>(1), bias = operand<bf16>(2);
  WarpSums<8 * P::rows> sums{scratch(), (out.columns + 7u) / 8};
  const u32 sequence = lane_id() / 4, chunks = (x.columns + 31u) / 32;
  const uint4* my_inputs = row_of_inputs(sequence);
  u32 chunk = 0;  // the next in the block
  float4 even{}, odd{};

  struct Inputs {
    uint4 top, bottom;
  };

  DEVICE void tile(Tile tile) {
    const uint4* weights = reinterpret_cast<const uint4*>(tile.data) + lane_id();
    u32 left = tile.bytes / CHUNK_BYTES;
#pragma unroll 1
    do {
      const u32 count = min(left, chunks - chunk);
      multiply(weights, count);
      weights += 32 * count, left -= count, chunk += count;
      if (chunk == chunks) end_block();
    } while (left);
  }

  DEVICE void multiply(const uint4* weights, u32 count) {
    const u32 first = (warp_id() - chunk) % COMPUTE_WARPS;
    const int ragged = P::ragged && chunk + count == chunks;
    const uint4 *w = weights + 32 * first, *a = my_inputs + 4 * (chunk + first);
    int left = count - first;
#pragma unroll 1
    for (; left - ragged > (UNROLL - 1) * COMPUTE_WARPS; left -= UNROLL * COMPUTE_WARPS) {
      uint4 ws[UNROLL];
      Inputs as[UNROLL];
#pragma unroll
      for (int j = 0; j < UNROLL; j++, w += 32 * COMPUTE_WARPS, a += 4 * COMPUTE_WARPS) ws[j] = *w, as[j] = inputs(a);
#pragma unroll
      for (int j = 0; j < UNROLL; j++) accumulate(as[j], ws[j]);
    }
#pragma unroll 1
    for (; left > 0; left -= COMPUTE_WARPS, w += 32 * COMPUTE_WARPS, a += 4 * COMPUTE_WARPS) {
      const Inputs as = inputs(a);
      accumulate(left == ragged ? Inputs{within_row(as.top), within_row(as.bottom)} : as, *w);
    }
  }

  // Rows of the mma that have no sequence repeat the last one: a broadcast, whose sums nobody reads.
  DEVICE const uint4* row_of_inputs(u32 row) const {
    return reinterpret_cast<const uint4*>(x[min(row, P::rows - 1u)]) + lane_id() % 4;
  }

  DEVICE Inputs inputs(const uint4* top) const {
    return {*top, P::rows > 8 ? top[row_of_inputs(sequence + 8) - my_inputs] : uint4{}};
  }

  // The weights past a ragged row's end are zeros, but what lies beside them in the frame could be NaN.
  DEVICE uint4 within_row(uint4 v) const {
    const int valid = x.columns % 32 - 8 * (lane_id() % 4);
    auto keep = [&](u32 pair, int at) { return valid > at + 1 ? pair : valid > at ? pair & 0xffff : 0; };
    return {keep(v.x, 0), keep(v.y, 2), keep(v.z, 4), keep(v.w, 6)};
  }

  DEVICE void accumulate(Inputs a, uint4 w) {
    mma(even, {a.top.x, a.top.y}, {a.bottom.x, a.bottom.y}, {w.x, w.y});
    mma(odd, {a.top.z, a.top.w}, {a.bottom.z, a.bottom.w}, {w.z, w.w});
  }

  DEVICE void end_block() {
    float2* part = reinterpret_cast<float2*>(sums.part()) + lane_id();
    if (sequence < P::rows) part[0] = {even.x + odd.x, even.y + odd.y};
    if (sequence + 8 < P::rows) part[32] = {even.z + odd.z, even.w + odd.w};
    even = odd = {}, chunk = 0;
    sums.next([&](u32 block, u32 index, float sum) {
      const u32 column = 8 * block + index % 8;
      out[index / 8][column] = P::has_bias ? sum + float(bias[0][column]) : sum;
    });
  }
};
