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
    const u8* from = base(in, iteration);
    if (in.opcode == OP_LOAD && lane_id() < in.rows) prefetch_to_l2(row_at(in, from, lane_id()), in.bytes);
    take_frame();
    start = stamp();
    if (!waited) turn = start;
    if (in.opcode == OP_LOAD) copy(in, from);
    else gather(in, from, share);
    waited = in.opcode == OP_WAIT;
    if (TRACE && lane_id() == 0 && !waited) record[share] = {reached, turn, start, now_ns()};
  }

  DEVICE const u8* row_at(const Instruction& in, const u8* from, u32 row) const {
    return from + (in.index ? u64(read_register(in.index + row)) * in.stride : u64(row) * in.pitch);
  }

  DEVICE void copy(const Instruction& in, const u8* from) {
    const Transfer rows{copied(warp - COMPUTE_WARPS), in.rows * in.bytes, false};
    fence_before_bulk_copies();  // the last task's writes to this frame, before the copy overwrites them
#pragma unroll 1
    for (u32 row = 0; row < in.rows; row++)
      rows.piece(!row, shared_address(in_frame(in)) + row * frame_pitch(in.bytes), row_at(in, from, row),
                 in.bytes);
    rows.commit();
    rows.landed.wait(copy_parity);
    copy_parity ^= 1;
  }

  DEVICE void gather(const Instruction& in, const u8* from, u32 share) {
    if (NARROW && in.flags & FLAG_NARROW) gather<uint2>(in, from, share);
    else gather<uint4>(in, from, share);
  }

  // A strip is a vector for each lane. A piece is `in_flight` strips, along a row or down the rows, and the
  // load's warps take the pieces in turn.
  template <class Vector>
  DEVICE void gather(const Instruction& in, const u8* from, u32 share) {
    constexpr u32 STRIP = 32 * sizeof(Vector);
    const bool down = MANY_ROWS && in.flags & FLAG_DOWN;
    const u32 width = down ? STRIP : STRIP * in.in_flight, height = down ? in.in_flight : 1;
    const u32 across = MANY_ROWS ? (in.bytes + width - 1) / width * width : in.bytes;
    for (u32 row = 0, at = share * width;; at += in.warps * width) {
      while (MANY_ROWS && at >= across) at -= across, row += height;
      if (MANY_ROWS ? row >= in.rows : at >= across) return;
      const u32 first = at + lane_id() * sizeof(Vector);
      const u32 left = down ? (first < in.bytes) * (in.rows - row) : (in.bytes + STRIP - 1 - first) / STRIP;
      const Piece piece{from + u64(row) * in.pitch + first,
                        in_frame(in) + row * frame_pitch(in.bytes) + first,
                        down ? in.pitch : STRIP,
                        down ? frame_pitch(in.bytes) : STRIP,
                        min(left, u32(in.in_flight)),
                        in.opcode != OP_WAIT};
      if (in.in_flight <= 4 && sizeof(Vector) == 16) poll<Vector, 4>(piece);
      else poll<Vector, MAX_PIECE_LOADS>(piece);
    }
  }

  struct Piece {  // one lane's part of it
    const u8* from;
    u8* to;
    u32 from_step, to_step, loads;
    bool keeps;
  };

  // Asks for all that is missing at once, and again for whatever came back with a blank word.
  template <class Vector, int LOADS>
  DEVICE void poll(Piece piece) {
    u32 missing = (1 << piece.loads) - 1;
    while (true) {
      Vector v[LOADS];
      if (MANY_ROWS) forget(piece.from_step);
#pragma unroll
      for (u32 i = 0; i < LOADS; i++) {
        v[i] = {BLANK};
        if (missing >> i & 1)
          v[i] = load_relaxed(reinterpret_cast<const Vector*>(piece.from + u64(i) * piece.from_step));
      }
      if (MANY_ROWS) forget(piece.to_step);
#pragma unroll
      for (u32 i = 0; i < LOADS; i++) {
        if (largest_word(v[i]) == BLANK) continue;
        if (piece.keeps) *reinterpret_cast<Vector*>(piece.to + i * piece.to_step) = v[i];
        missing &= ~(1 << i);
      }
      if (!__any_sync(ALL_LANES, missing) || gives_up(AWAIT_TAG)) return;
      start = stamp();  // polling is not busy time: the load starts with the trip that succeeds
    }
  }

  static DEVICE u32 largest_word(uint2 v) { return max(v.x, v.y); }
  static DEVICE u32 largest_word(uint4 v) { return max(max(v.x, v.y), max(v.z, v.w)); }
};
