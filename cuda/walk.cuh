// Where the tiles of a run lie in device memory. `isa.py` describes the kinds of run.
#pragma once
#include "core.cuh"

struct Walk {
  const u8 *from, *other;  // other: where the segments count from, or the second source
  u32 left, segment_left, segment;

  DEVICE void begin(const Core& core, const Instruction& in, u32 iteration) {
    from = core.base(in, iteration), left = core.run_bytes(in), segment_left = ~0u;
    const u32 index = core.read_register(in.index);
    if (SEGMENTS && in.flags & FLAG_SEGMENTS) {
      other = from, segment = index * in.stride / in.segment_bytes;
      const u32 within = index * in.stride - segment * in.segment_bytes;
      if (left) enter_segment(core, in);
      from += within, segment_left -= within;
    } else if (ROUTES && in.flags & FLAG_ROUTED) {
      other = core.other(in, iteration);
    } else {
      from += u64(index) * in.stride;
      if (PAIRS && in.flags & FLAG_PAIRED) other = core.other(in, iteration);
    }
  }

  // Moves on by one tile, and calls copy(place in the tile, source, bytes) for each piece of it.
  template <class Copy>
  DEVICE void take(const Core& core, const Instruction& in, Copy copy) {
    const u32 bytes = min(left, in.tile_bytes);
    left -= bytes;
    if (PAIRS && in.flags & FLAG_PAIRED) {
      const u32 first = bytes / in.pitch * in.segment_bytes;
      copy(0, from, first), copy(first, other, bytes - first);
      from += first, other += bytes - first;
    } else if (SEGMENTS && __builtin_expect(bytes > segment_left, 0)) {
#pragma unroll 1
      for (u32 at = 0; at < bytes;) {
        if (!segment_left) enter_segment(core, in);
        const u32 piece = min(bytes - at, segment_left);
        copy(at, from, piece);
        at += piece, from += piece, segment_left -= piece;
      }
    } else {
      copy(0, from, bytes);
      from += bytes, segment_left -= bytes;
    }
  }

  DEVICE void enter_segment(const Core& core, const Instruction& in) {
    from = other + u64(in.table ? core.read_register(in.table + segment) : segment) * in.pitch;
    segment++, segment_left = in.segment_bytes;
  }
};
