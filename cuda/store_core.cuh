// The store core: one warp that takes results from a frame to device memory.
//
// It is also the SM's watchdog. Every frame ends here and this core leaves last, so whichever wait of the SM
// is stuck, this core's is too.
#pragma once
#include "core.cuh"

struct StoreCore : Core {
  // The abort flag in device memory is read only after this long, by when the SM's copies have all landed.
  static constexpr u32 PATIENCE_NS = 1'000'000;

  DEVICE void run() {
    follow([&](const Instruction& in) {
      const u32 reached = stamp();
      u8* to = address(in);
      const u8* from = in_frame(in);
      if (in.flags & FLAG_FIRST) watch(computed(frame_at.index), frame_at.parity);
      const u32 start = stamp();
      if (in.opcode == OP_STORE_TAGGED) store<true>(in, from, to);
      else if (in.rows * in.bytes < BULK_STORE_BYTES || (in.bytes | u64(to)) % 16) store<false>(in, from, to);
      else store_in_bulk(in, from, to);
      if (in.flags & FLAG_LAST) {
        warp_arrives(freed(frame_at.index));
        frame_at.advance(launch.frames);
        if (lane_id() == 0) launch.abort[1] = now_ns();
      }
      if (in.opcode != OP_PASS) trace(lane_id() == 0, reached, start, start, stamp());
    });
    watch(finished(), 0);
  }

  // Nothing in this launch reads an untagged store, so neither kind needs a fence.
  template <bool TAGGED>
  DEVICE void store(const Instruction& in, const u8* from, u8* to) const {
    auto put = [&](u8* line, u32 column, uint2 v) {
      auto tagged = [&](u32 pair, u32 half) { return __byte_perm(pair, launch.tag, half ? 0x5432 : 0x5410); };
      if (TAGGED)
        store_relaxed(reinterpret_cast<uint4*>(line) + column,
                      {tagged(v.x, 0), tagged(v.x, 1), tagged(v.y, 0), tagged(v.y, 1)});
      else reinterpret_cast<uint2*>(line)[column] = v;
    };
    if (!MANY_ROWS || in.rows == 1) {
#pragma unroll 1
      for (u32 i = lane_id(); i < in.bytes / 8; i += 32) put(to, i, reinterpret_cast<const uint2*>(from)[i]);
      return;
    }
    constexpr int AT_ONCE = 4;
#pragma unroll 1
    for (RowWalk walk(in, lane_id()); walk.row < in.rows;) {
      uint2 v[AT_ONCE], at[AT_ONCE];
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++, walk.step()) {
        at[i] = {walk.row, walk.column};
        if (walk.row < in.rows)
          v[i] = reinterpret_cast<const uint2*>(from + walk.row * frame_pitch(in.bytes))[walk.column];
      }
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        if (at[i].x < in.rows) put(to + u64(at[i].x) * in.pitch, at[i].y, v[i]);
      }
    }
  }

  DEVICE void store_in_bulk(const Instruction& in, const u8* from, u8* to) const {
    if (lane_id()) return;
    fence_before_bulk_copies();  // the compute core's writes to the frame, before the copies read them
#pragma unroll 1
    for (u32 row = 0; row < in.rows; row++)
      bulk_store(to + u64(row) * in.pitch, shared_address(from) + row * frame_pitch(in.bytes), in.bytes);
    wait_for_bulk_stores();
  }

  // A trap would destroy the context and the evidence. So the first SM past its deadline raises a flag for
  // all, each passes it on to its own cores, and those tell the host what they were waiting for.
  DEVICE void watch(Barrier barrier, u32 parity) {
    for (const u32 since = now_ns(); !barrier.try_wait(parity);) {
      const u32 waited = now_ns() - since;
      if (waited < PATIENCE_NS) continue;
      volatile u32* abort = launch.abort;
      const u32 last_progress = abort[1];
      if (min(waited, now_ns() - last_progress) > launch.deadline_ns) *abort = 1;
      if (*abort) report_and_exit();
    }
  }

  [[noreturn]] DEVICE void report_and_exit() const {
    warp_arrives(aborted());
    gives_up(AWAIT_RESULT);
    finished().wait(0);
    __syncwarp();
    if (lane_id() < WARPS) launch.stalls[blockIdx.x * WARPS + lane_id()] = stalls()[lane_id()];
    exit_thread();
  }
};
