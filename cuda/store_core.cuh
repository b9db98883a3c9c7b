// The store core: one warp that takes results from a frame to device memory.
#pragma once
#include "core.cuh"

struct StoreCore : Core {
  DEVICE void run() {
    follow([&](const Instruction& in) {
      const u32 reached = stamp();
      u8* to = address(in);
      const u8* from = in_frame(in);
      if (in.flags & FLAG_FIRST && !wait(AWAIT_RESULT, computed()[frame_at.index], frame_at.parity)) return;
      const u32 start = stamp();
#pragma unroll 1
      for (u32 row = 0; row < in.rows; row++, from += frame_pitch(in.bytes), to += in.pitch)
        store_row(in, reinterpret_cast<const uint2*>(from), to);
      if (in.flags & FLAG_LAST) {
        warp_arrives(freed()[frame_at.index]);
        frame_at.advance(launch.frames);
      }
      if (in.opcode != OP_PASS) trace(lane_id() == 0, reached, start, start, stamp());
    });
  }

  // Nothing in this launch reads an untagged store, so neither kind needs a fence.
  DEVICE void store_row(const Instruction& in, const uint2* from, u8* to) const {
    const u32 tag = launch.tag;
#pragma unroll 1
    for (u32 i = lane_id(); i < in.bytes / 8; i += 32) {
      const uint2 v = from[i];
      if (in.opcode == OP_STORE) reinterpret_cast<uint2*>(to)[i] = v;
      else store_relaxed(reinterpret_cast<uint4*>(to) + i, {__byte_perm(v.x, tag, 0x5410), __byte_perm(v.x, tag, 0x5432),
                                                           __byte_perm(v.y, tag, 0x5410), __byte_perm(v.y, tag, 0x5432)});
    }
  }
};
