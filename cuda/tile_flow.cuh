// The load core's first flow: one warp that streams tiles into the ring of slots. It depends on nothing
// but a free slot, so it runs on across operators and layers while the rest of the SM waits.
#pragma once
#include "core.cuh"

struct TileFlow : Core {
  Cursor next, oldest;  // slots to fill, and to land
  u32 flying = 0, reached = stamp();

  DEVICE void run() {
    follow([&](const Instruction& in) { issue_run(in); });
    while (flying) land();
  }

  // Everything is made ready before the wait for room in flight, so that a copy follows a landing at once.
  DEVICE void issue_run(const Instruction& in) {
    const u8* from = address(in);
    u32 left = run_bytes(in);
    if (in.flags & FLAG_GATE) pass_gate();
    while (left) {
      const u32 bytes = min(left, in.tile_bytes), to = shared_address(slot(next));
      const Barrier landed = filled(next.index);
      wait_landing(AWAIT_SLOT, emptied(next.index), next.parity ^ 1);
      const u32 turn = stamp();
      next.advance(launch.slots);
      if (flying >= in.in_flight) {
        for (const u32 most = in.in_flight + (in.flags & FLAG_BOOST && is_starving()); flying >= most;)
          land();
      }
      const u32 start = stamp();
      if (elect_one()) landed.arrive_expecting(bytes), bulk_load_once(to, from, bytes, landed);
      trace(lane_id() == 0, reached, turn, start, start);
      reached = start;
      flying++, from += bytes, left -= bytes;
    }
  }

  // Whether the compute core is close behind. Such an SM holds the others up and is not polling, so it may
  // have more in flight. One that is far ahead is waiting for a hand-over, which would queue behind its
  // copies.
  DEVICE bool is_starving() const {
    const u32 lag = min(u32(STARVING_TILES), launch.slots), wraps = oldest.index < lag;
    return emptied(oldest.index - lag + wraps * launch.slots).test(oldest.parity ^ wraps);
  }

  // Holds a task's tiles back until its operands are there.
  DEVICE void pass_gate() {
    warp_arrives(gate());
    wait_landing(AWAIT_GATE, gate(), gate_parity);
    gate_parity ^= 1;
  }

  DEVICE void land() {
    filled(oldest.index).wait(oldest.parity);
    if (TRACE && lane_id() == 0) (record - flying)->w = now_ns();
    oldest.advance(launch.slots);
    flying--;
  }

  // A traced wait keeps watch on the copies in flight, or they would seem to last as long as it does.
  DEVICE void wait_landing(Await awaited, Barrier barrier, u32 parity) {
    if (barrier.test(parity)) return;
    while (TRACE && flying && !barrier.test(parity)) {
      if (filled(oldest.index).test(oldest.parity)) land();
    }
    wait(awaited, barrier, parity);
  }
};
