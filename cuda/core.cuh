// What every virtual core does: follow an instruction stream, wait, and leave a trace.
// Each warp of a core keeps its own copy of this state.
#pragma once
#include "sm.cuh"

constexpr u32 REPORTED = 1 << 8;

DEVICE u32 stamp() { return TRACE ? now_ns() : 0; }

struct Core : Sm {
  const Instruction* code;  // indexed by pc
  u32 pc, iteration;
  uint4* record;  // the next of this stream's trace: (reached, turn, start, end)
  int registers = 0;
  u32 stalled = 0;  // once a wait has been given up: its Await, and REPORTED when the host has been told
  u32 gate_parity = 0;
  Cursor frame_at;

  // Calls `run` with each load, compute or store instruction, until the stream ends or, with STOPS, stalls.
  template <bool STOPS = true, class Run>
  DEVICE void follow(Run run) {
    for (;; pc++) {
      const Instruction in = code[pc];
      if (in.opcode > OP_SET) {
        run(in);
        if (__builtin_expect(stalled, 0)) {
          if (stalled < REPORTED) launch.stalls[blockIdx.x * WARPS + warp_id()] = {stalled, pc, iteration, 0};
          if (STOPS) return;
          stalled |= REPORTED;
        }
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

  DEVICE u8* buffer(const Instruction& in) const { return reinterpret_cast<u8*>(__ldg(launch.buffers + in.buffer)); }
  DEVICE u32 read_register(u32 number) const {
    return number == NO_REGISTER ? 0 : __shfl_sync(ALL_LANES, registers, number);
  }
  DEVICE u8* address(const Instruction& in) const {
    return buffer(in) + (in.offset + u64(iteration) * in.loop_stride) * ADDRESS_UNIT +
           u64(read_register(in.index)) * in.stride;
  }
  DEVICE u32 run_bytes(const Instruction& in) const { return in.bytes + read_register(in.length) * in.stride; }
  DEVICE u8* in_frame(const Instruction& in) const { return frame(frame_at) + in.frame * FRAME_UNIT; }

  // False if the step was given up first. The store core keeps the deadline for all of its SM's waits.
  DEVICE bool wait(Await awaited, Barrier barrier, u32 parity) {
    return barrier.wait_unless(parity, shared_address(shared)) || stall(awaited);
  }

  DEVICE bool stall(Await awaited) {
    stalled = stalled ? stalled : awaited;
    return false;
  }

  DEVICE void trace(bool writer, u32 reached, u32 turn, u32 start, u32 end) {
    if (TRACE && writer) *record = {reached, turn, start, end};
    record++;
  }
};

DEVICE u32 frame_pitch(u32 row_bytes) { return (row_bytes + 127) / 128 * 128 + 64; }
