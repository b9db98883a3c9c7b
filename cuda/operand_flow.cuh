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
    const Barrier landed = copied(warp - COMPUTE_WARPS);
    if (lane_id() == 0) {
      fence_before_bulk_copies();  // the last task's writes to this frame, before the copy overwrites them
      landed.arrive_expecting(in.rows * in.bytes);
#pragma unroll 1
      for (u32 row = 0; row < in.rows; row++)
        bulk_load(shared_address(in_frame(in)) + row * frame_pitch(in.bytes), row_at(in, from, row),
                  in.bytes, landed);
    }
    landed.wait(copy_parity);
    copy_parity ^= 1;
  }

  // The vectors are cut into pieces of `in_flight` a lane, and the load's warps take them in turn.
  DEVICE void gather(const Instruction& in, const u8* from, u32 share) {
    const u32 vectors = (MANY_ROWS ? in.rows : 1) * in.bytes / 8, piece = 32 * in.in_flight;
    for (u32 at = share * piece; at < vectors; at += in.warps * piece) {
      const u32 first = at + lane_id(), loads = min((vectors + 31 - first) / 32, u32(in.in_flight));
      if (in.in_flight <= 4) poll<4>(in, from, first, loads);
      else poll<MAX_PIECE_LOADS>(in, from, first, loads);
    }
  }

  // Where a lane's vectors are, in rows of some pitch.
  struct Places {
    u32 at, step, gap, wraps;  // `gap` is added to the steps whose bits are in `wraps`

    DEVICE u32 take() {
      const u32 taken = at;
      at += step + (wraps & 1 ? gap : 0), wraps >>= 1;
      return taken;
    }
  };

  // Asks for all that is missing at once, and again for whatever came back with an old tag.
  template <int LOADS>
  DEVICE void poll(const Instruction& in, const u8* from, u32 first, u32 loads) {
    Places words{16 * first, 16 * 32}, values{8 * first, 8 * 32};
    if (MANY_ROWS) {
      RowWalk walk(in, first);
      auto places = [&](u32 size, u32 pitch) {
        return Places{walk.row * pitch + walk.column * size,
                      walk.rows_a_step * pitch + walk.columns_a_step * size, pitch - walk.width * size};
      };
      words = places(16, in.pitch), values = places(8, frame_pitch(in.bytes));
#pragma unroll
      for (int i = 0; i < LOADS; i++) words.wraps |= walk.step() << i;
    }
    const u32 tags = launch.tag * 0x10001;
    u32 missing = (1 << loads) - 1, asked = missing;
    while (true) {
      Places word = words, value = values;
      if (MANY_ROWS) forget(word.at), forget(word.wraps);
      uint4 v[LOADS];
#pragma unroll
      for (int i = 0; i < LOADS; i++) {
        const uint4* place = reinterpret_cast<const uint4*>(MANY_ROWS ? from + word.take() : from + word.at + 512 * i);
        v[i] = asked >> i & 1 ? load_relaxed(place) : uint4{};
      }
      if (MANY_ROWS) value.wraps = words.wraps, forget(value.at), forget(value.wraps);
#pragma unroll
      for (int i = 0; i < LOADS; i++) {
        uint2* place = reinterpret_cast<uint2*>(in_frame(in) + value.take());
        if (__byte_perm(v[i].x, v[i].y, 0x7632) == tags && __byte_perm(v[i].z, v[i].w, 0x7632) == tags) {
          if (in.opcode != OP_WAIT)
            *place = {__byte_perm(v[i].x, v[i].y, 0x5410), __byte_perm(v[i].z, v[i].w, 0x5410)};
          missing &= ~(1 << i);
        }
      }
      if (!__any_sync(ALL_LANES, missing) || gives_up(AWAIT_TAG)) return;
      asked = X_GENTLE && LOADS > 4 && !__any_sync(ALL_LANES, missing != (1 << loads) - 1) ? missing & 1 : missing;
      start = stamp();  // polling is not busy time: the load starts with the trip that succeeds
    }
  }
};
