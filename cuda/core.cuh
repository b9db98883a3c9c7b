// What every virtual core does: follow an instruction stream, wait, and leave a trace.
// Each warp of a core keeps its own copy of this state.
#pragma once
#include "sm.cuh"

// A stream that is not in shared memory is kept this many instructions ahead in the caches.
constexpr int PREFETCHED = 16;

DEVICE u32 stamp() { return TRACE ? now_ns() : 0; }

struct Core : Sm {
  u32 warp;                 // in the block; uniform
  const Instruction* code;  // indexed by pc
  u32 pc, iteration;
  uint4* record;  // the next of this stream's trace: (reached, turn, start, end)
  int registers = 0;
  u32 gate_parity = 0;
  Cursor frame_at;

  // Calls `run` with each load, compute or store instruction.
  template <class Run>
  DEVICE void follow(Run run) {
    if (!CACHE_CODE && lane_id() < PREFETCHED) prefetch_to_l1(code + pc + lane_id());
    for (;; pc++) {
      if (!CACHE_CODE) prefetch_to_l1(code + pc + PREFETCHED);
      const Instruction in = code[pc];
      if (in.opcode > OP_SET) {
        run(in);
      } else if (in.opcode == OP_LOOP) {
        if (++iteration < in.bytes) pc -= in.offset + 1;
        else iteration = 0;
      } else if (in.opcode == OP_SET) {
        const u32 element = lane_id() - in.index;
        if (element < in.rows) registers = __ldg(reinterpret_cast<const int*>(buffer(in)) + element);
      } else {
        return;
      }
    }
  }

  DEVICE u8* buffer(const Instruction& in) const {
    return reinterpret_cast<u8*>(__ldg(launch.buffers + in.buffer));
  }
  // NO_REGISTER reads as 0. Unlike a shuffle, a reduction has a result that the compiler knows to be uniform.
  DEVICE u32 read_register(u32 number) const {
    return __reduce_or_sync(ALL_LANES, lane_id() == number ? registers : 0);
  }
  DEVICE u8* address(const Instruction& in) const {
    return buffer(in) + (in.offset + u64(iteration) * in.loop_stride) * ADDRESS_UNIT +
           u64(read_register(in.index)) * in.stride;
  }
  DEVICE u32 run_bytes(const Instruction& in) const {
    return in.bytes - min(in.pitch - min(read_register(in.length) * in.stride, in.pitch), in.bytes);
  }
  DEVICE u8* in_frame(const Instruction& in) const { return frame(frame_at) + in.frame * FRAME_UNIT; }

  // The store core keeps the deadline for all of its SM's waits. Once it gives up, they end at once, and the
  // cores run through the rest of their streams with nothing being stored. So a wait has no outcome to check.
  DEVICE void wait(Await awaited, Barrier barrier, u32 parity) const {
    while (!barrier.try_wait(parity) && !gives_up(awaited)) {
    }
  }

  DEVICE bool gives_up(Await awaited) const {
    if (!aborted().test(0)) return false;
    u64& first = stalls()[warp];
    if (!first) first = u64(awaited << 24 | iteration) << 32 | pc;
    return true;
  }

  DEVICE void trace(bool writer, u32 reached, u32 turn, u32 start, u32 end) {
    if (TRACE && writer) *record = {reached, turn, start, end};
    record++;
  }
};

DEVICE u32 frame_pitch(u32 row_bytes) { return (row_bytes + 127) / 128 * 128 + 64; }
