// The load core's second flow: it fills a task's frame with what the task holds while it runs.
// All its warps follow one stream, and each load names those that serve it, so a task's loads overlap.
#pragma once
#include "core.cuh"

struct OperandFlow : Core {
  u32 member;  // this warp's number in the task. It turns with the frame, so that the loads of consecutive
               // tasks overlap too
  u32 copy_parity = 0, reached = 0, turn = 0, start = 0;
  bool holds_frame = false, waited = false;

  DEVICE void run() {
    follow([&](const Instruction& in) {
      if (in.flags & FLAG_FIRST)
        member = (warp - COMPUTE_WARPS + (OPERAND_WARPS - 1) * frame_at.index) % OPERAND_WARPS;
      const u32 share = member - in.first_warp;
      if (share < in.warps) load(in, share);
      if (in.opcode != OP_WAIT) record += in.warps;
      if (in.releases >> member & 1) {
        take_frame();
        warp_arrives(loaded(frame_at.index));
        frame_at.advance(launch.frames);
        holds_frame = waited = false;
        if (in.flags & FLAG_GATE) warp_arrives(gate()), wait(AWAIT_GATE, gate(), (gate_parity ^= 1) ^ 1);
      }
    });
  }

  DEVICE void take_frame() {
    if (!holds_frame) wait(AWAIT_FRAME, freed(frame_at.index), frame_at.parity ^ 1);
    holds_frame = true;
  }

  // In the trace, the WAITs before a load are part of its waiting.
  DEVICE void load(const Instruction& in, u32 share) {
    if (!waited) reached = stamp();
    const u8* from = address(in);
    if (in.opcode == OP_LOAD && lane_id() < in.rows)
      prefetch_to_l2(from + u64(lane_id()) * in.pitch, in.bytes);
    take_frame();
    start = stamp();
    if (!waited) turn = start;
    if (in.opcode == OP_LOAD) copy(in, from);
    else gather(in, from, share);
    waited = in.opcode == OP_WAIT;
    if (TRACE && lane_id() == 0 && !waited) record[share] = {reached, turn, start, now_ns()};
  }

  DEVICE void copy(const Instruction& in, const u8* from) {
    const Barrier landed = copied(warp - COMPUTE_WARPS);
    if (lane_id() == 0) {
      fence_before_bulk_copies();  // the last task's writes to this frame, before the copy overwrites them
      landed.arrive_expecting(in.rows * in.bytes);
#pragma unroll 1
      for (u32 row = 0; row < in.rows; row++)
        bulk_load(shared_address(in_frame(in)) + row * frame_pitch(in.bytes), from + u64(row) * in.pitch,
                  in.bytes, landed);
    }
    landed.wait(copy_parity);
    copy_parity ^= 1;
  }

  // Each row is cut into `pieces` of `piece_loads` vectors a lane, and the load's warps take them in turn.
  DEVICE void gather(const Instruction& in, const u8* from, u32 share) {
    for (u32 row = 0, piece = share;; piece += in.warps) {
      while (piece >= in.pieces) piece -= in.pieces, row++;
      if (row >= in.rows) return;
      const u32 first = piece * in.piece_loads * 32 + lane_id();
      const u32 loads = min((in.bytes / 8 + 31 - first) / 32, u32(in.piece_loads));
      const uint4* words = reinterpret_cast<const uint4*>(from + u64(row) * in.pitch) + first;
      uint2* values = reinterpret_cast<uint2*>(in_frame(in) + row * frame_pitch(in.bytes)) + first;
      const bool keep = in.opcode != OP_WAIT;
      if (in.piece_loads <= 4) poll<4>(words, values, loads, keep);
      else poll<MAX_PIECE_LOADS>(words, values, loads, keep);
    }
  }

  // Asks for all that is missing at once, and again for whatever came back with an old tag.
  template <int LOADS>
  DEVICE void poll(const uint4* words, uint2* values, u32 loads, bool keep) {
    const u32 tags = launch.tag * 0x10001;
    u32 missing = (1 << loads) - 1;
    while (true) {
      uint4 v[LOADS];
#pragma unroll
      for (int i = 0; i < LOADS; i++) v[i] = missing >> i & 1 ? load_relaxed(words + 32 * i) : uint4{};
#pragma unroll
      for (int i = 0; i < LOADS; i++) {
        if (__byte_perm(v[i].x, v[i].y, 0x7632) == tags && __byte_perm(v[i].z, v[i].w, 0x7632) == tags) {
          if (keep)
            values[32 * i] = {__byte_perm(v[i].x, v[i].y, 0x5410), __byte_perm(v[i].z, v[i].w, 0x5410)};
          missing &= ~(1 << i);
        }
      }
      if (!__any_sync(ALL_LANES, missing) || gives_up(AWAIT_TAG)) return;
      start = stamp();  // polling is not busy time: the load starts with the trip that succeeds
    }
  }
};
