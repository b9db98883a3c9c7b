// The load core's first flow: one warp that streams tiles into the ring of slots. It depends on nothing
// but a free slot, so it runs on across operators and layers while the rest of the SM waits.
#pragma once
#include "core.cuh"

struct TileFlow : Core {
  Cursor next, oldest;  // slots to fill, and to land
  u32 flying = 0, reached = stamp();

  DEVICE void run() {
    follow([&](const Instruction& in) {
      if (!(in.flags & FLAG_GATE) || pass_gate()) issue_run(in);
    });
    while (flying) land();
  }

  DEVICE void issue_run(const Instruction& in) {
    const u8* from = address(in);
    for (u32 left = run_bytes(in); left;) {
      const u32 bytes = min(left, in.tile_bytes);
      while (flying >= in.warps) land();
      const u32 turn = stamp();
      if (!wait_landing(AWAIT_SLOT, emptied(next.index), next.parity ^ 1)) return;
      const u32 start = stamp();
      if (lane_id() == 0) {
        filled(next.index).arrive_expecting(bytes);
        bulk_load_once(shared_address(slot(next)), from, bytes, filled(next.index));
      }
      trace(lane_id() == 0, reached, turn, start, start);
      reached = start;
      next.advance(launch.slots);
      flying++, from += bytes, left -= bytes;
    }
  }

  // Holds a task's tiles back until its operands are there.
  DEVICE bool pass_gate() {
    warp_arrives(gate());
    return wait_landing(AWAIT_GATE, gate(), (gate_parity ^= 1) ^ 1);
  }

  DEVICE void land() {
    filled(oldest.index).wait(oldest.parity);
    if (TRACE && lane_id() == 0) (record - flying)->w = now_ns();
    oldest.advance(launch.slots);
    flying--;
  }

  // A traced wait keeps watch on the copies in flight, or they would seem to last as long as it does.
  DEVICE bool wait_landing(Await awaited, Barrier barrier, u32 parity) {
    while (TRACE && flying && !barrier.test(parity)) {
      if (filled(oldest.index).test(oldest.parity)) land();
    }
    return wait(awaited, barrier, parity);
  }
};
