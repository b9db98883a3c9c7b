// The stream is a run of blocks of 8 weight rows, each a run of 8 x 32 chunks in fragment order. Weights are
// the rows of the mma and the sequences its columns. Warp w takes chunks w, w + 8, ... of each block,
// wherever the tiles end, so the sums are the same at any granularity and on any number of SMs.
//
// A lane's 8 weights go in as they were loaded, with no moves between registers. So the mma's upper 8 rows
// get half of each weight row and its lower 8 the other half, and each half needs its own inputs. Up to four
// sequences have a column for each half. More take an mma for each half.
#pragma once
#include "reduce.cuh"

template <class P>
struct Linear : Op {
  using Result = typename P::T0;
  static constexpr int CHUNK_BYTES = 512, UNROLL = 4, CHAINS = 2;
  static constexpr bool PAIRED = P::rows <= 4;
  static constexpr int GROUPS = (P::rows + 7) / 8, MMAS = PAIRED ? 1 : 2 * GROUPS;  // for a chunk
  struct Inputs {
    uint2 of[MMAS];
  };
  struct Chain {
    float4 of[MMAS];
  };

  Matrix<Result> out = operand<Result>(0);
  Matrix<bf16> x = operand<bf16>(1), bias = operand<bf16>(2);
  WarpSums<8 * P::rows> sums{scratch(), (out.columns + 7u) / 8};
  const u32 chunks = (x.columns + 31u) / 32;
  const uint4 *low_inputs = row_of_inputs(PAIRED ? lane_id() / 8 : lane_id() / 4),
              *high_inputs = row_of_inputs(8 + lane_id() / 4);
  u32 chunk = 0;  // the next in the block
  Chain chains[CHAINS] = {};

  // Columns of the mma that have no sequence repeat the last one, and nobody reads their sums.
  DEVICE const uint4* row_of_inputs(u32 sequence) const {
    return reinterpret_cast<const uint4*>(x[min(sequence, P::rows - 1u)]) + lane_id() % 4;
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
    if (!P::ragged && count > (UNROLL - 1) * COMPUTE_WARPS) {
#pragma unroll
      for (int i = 0; i < UNROLL * COMPUTE_WARPS; i += COMPUTE_WARPS)
        accumulate(weights[32 * i], inputs(first, i));
      return;
    }
#pragma unroll 1
    for (int i = 0; i < count; i += COMPUTE_WARPS) accumulate(weights[32 * i], inputs(first, i));
  }

  // A 16-byte load takes four turns of shared memory even if the lanes share it; a 4-byte load takes one.
  DEVICE Inputs inputs(u32 first, int further) const {
    const uint4 *low = low_inputs + 4 * first + 4 * further, *high = high_inputs + 4 * first + 4 * further;
    Inputs loaded;
    if (PAIRED) {
      const u32* words = reinterpret_cast<const u32*>(low) + lane_id() / 4 % 2;
      loaded.of[0] = {words[0], words[2]};
    } else {
#pragma unroll
      for (int i = 0; i + 1 < MMAS; i += 2) {
        const uint4 v = i ? *high : *low;
        loaded.of[i] = {v.x, v.z}, loaded.of[i + 1] = {v.y, v.w};
      }
    }
    if (P::ragged && first + further == chunks - 1) {
#pragma unroll
      for (int i = 0; i < MMAS; i++)
        loaded.of[i] = within_row(loaded.of[i], PAIRED ? lane_id() / 4 % 2 : i % 2);
    }
    return loaded;
  }

  // The weights past a ragged row's end are zeros, but what lies beside them in the frame could be NaN.
  DEVICE uint2 within_row(uint2 v, int half) const {
    const int valid = x.columns % 32 - 8 * (lane_id() % 4) - 2 * half;
    auto keep = [&](u32 pair, int at) { return valid > at + 1 ? pair : valid > at ? pair & 0xffff : 0; };
    return {keep(v.x, 0), keep(v.y, 4)};
  }

  // The chains take turns, so that an mma does not wait for the one before.
  DEVICE void accumulate(uint4 w, Inputs inputs) {
    Chain chain = chains[0];
#pragma unroll
    for (int i = 0; i < MMAS; i++) mma(chain.of[i], {w.x, w.z}, {w.y, w.w}, inputs.of[i]);
#pragma unroll
    for (int i = 1; i < CHAINS; i++) chains[i - 1] = chains[i];
    chains[CHAINS - 1] = chain;
  }

  template <class Pick>
  DEVICE float total(Pick pick) const {
    float sum = pick(chains[0].of);
#pragma unroll
    for (int i = 1; i < CHAINS; i++) sum += pick(chains[i].of);
    return sum;
  }

  DEVICE void end_block() {
    float* part = sums.part() + lane_id() / 4;
    if (PAIRED && lane_id() % 4 < P::rows)
      part[8 * (lane_id() % 4)] = total([](const float4* c) { return c->x + c->w; });
#pragma unroll
    for (int i = 0; i + 1 < MMAS; i += 2) {
      const int sequence = 4 * i + 2 * (lane_id() % 4);
      if (sequence < P::rows)
        part[8 * sequence] = total([&](const float4* c) { return c[i].x + c[i + 1].z; });
      if (sequence + 1 < P::rows)
        part[8 * sequence + 8] = total([&](const float4* c) { return c[i].y + c[i + 1].w; });
    }
#pragma unroll
    for (Chain& chain : chains) chain = {};
    chunk = 0;
    sums.next([&](u32 block, u32 index, float sum) {
      const u32 column = 8 * block + index % 8;
      out[index / 8][column] = P::has_bias ? sum + float(bias[0][column]) : sum;
    });
  }
};
