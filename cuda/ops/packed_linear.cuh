// Linear on the 12-bit weights of graph/packed.py. Warp w takes chunk w of each unit and rebuilds the very
// registers that Linear would have loaded, so the sums are the same bit for bit.
#pragma once
#include "ops/linear.cuh"

template <class P>
struct PackedLinear : Linear<P> {
  static constexpr u32 CODES_AT = 2048, BASES_AT = 3072, UNIT_BYTES = 3104, CODE_BITS = 0x87878787;
  static constexpr int UNROLL = Linear<P>::UNROLL;
  const u32 thread = thread_afresh(), lane = thread % 32;

  DEVICE void tile(Tile tile) {
    u32 at = 0;
#pragma unroll 1
    do {
      if (tile.bytes - at >= UNROLL * UNIT_BYTES && this->chunks - this->chunk >= UNROLL * COMPUTE_WARPS)
        at += multiply<UNROLL>(tile.data + at);
      else at += multiply<1>(tile.data + at);
      if (this->chunk == this->chunks) this->end_block();
    } while (at < tile.bytes);
  }

  // Returns the bytes that it took.
  template <int UNITS>
  DEVICE u32 multiply(const u8* units) {
    // Eight lanes for each unit: two words of bases, then six of escapes.
    const u32 tail =
        reinterpret_cast<const u32*>(units + lane / 8 % UNITS * UNIT_BYTES + BASES_AT)[lane % 8];
    uint2 low[UNITS], high[UNITS];
    typename Linear<P>::Inputs inputs[UNITS];
#pragma unroll
    for (int i = 0; i < UNITS; i++) {
      const u8* unit = units + i * UNIT_BYTES;
      const u32 codes = reinterpret_cast<const u32*>(unit + CODES_AT)[thread];
      const u32 bases = unit[BASES_AT + lane / 4] * 0x01010101u;
      high[i] = {(codes & CODE_BITS) + bases, (__funnelshift_r(codes, codes, 4) & CODE_BITS) + bases};
      low[i] = reinterpret_cast<const uint2*>(unit)[thread];
      inputs[i] = this->inputs(this->chunk + this->warp, COMPUTE_WARPS * i);
    }
    mend(high, tail);
#pragma unroll
    for (int i = 0; i < UNITS; i++) {
      const uint4 weights = {
          __byte_perm(low[i].x, high[i].x, 0x5140), __byte_perm(low[i].x, high[i].x, 0x7362),
          __byte_perm(low[i].y, high[i].y, 0x5140), __byte_perm(low[i].y, high[i].y, 0x7362)};
      this->accumulate(weights, inputs[i]);
    }
    this->chunk += UNITS * COMPUTE_WARPS;
    return UNITS * UNIT_BYTES;
  }

  // Applies this warp's escapes. Most passes have none.
  template <int UNITS>
  DEVICE void mend(uint2 (&high)[UNITS], u32 tail) const {
    constexpr u32 HOLDERS = 0xfcfcfcfc >> 8 * (4 - UNITS);  // the lanes whose words are escapes
    const u32 mine = 8 + this->warp;                        // the top 4 bits of such an escape
    u32 lower = __ballot_sync(ALL_LANES, (tail >> 12 & 15) == mine) & HOLDERS;
    u32 upper = __ballot_sync(ALL_LANES, tail >> 28 == mine) & HOLDERS;
#pragma unroll 1
    while (__builtin_expect(lower | upper, 0)) {
      const u32 holder = 31 - __clz(lower | upper), in_lower = lower & 1u << holder;
      const u32 escape = __shfl_sync(ALL_LANES, tail, holder) >> (in_lower ? 0 : 16);
      lower ^= in_lower, upper &= in_lower | ~(1u << holder);
      const u64 flip = u64((escape >> 7 & 31) == lane ? escape & 15 : 0) << (escape >> 1 & 56 | 3);
#pragma unroll
      for (int i = 0; i < UNITS; i++) {
        const u32 here = -u32(holder / 8 == i);  // a branch would become an index into local memory
        high[i].x ^= u32(flip) & here, high[i].y ^= u32(flip >> 32) & here;
      }
    }
  }
};
