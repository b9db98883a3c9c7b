// What runs between two steps of a decoder, so that no token has to pass through the host.
#include "ptx.cuh"

// One for each position, in host memory. The host reads it after an event that follows this kernel.
struct Entry {
  u64 token, time_ns;
};

// All 64 bits, since a slow reader can hold the loop up for longer than now_ns() takes to wrap.
DEVICE u64 whole_clock_ns() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// One thread. After a stuck step the indices stay, so the steps already enqueued stall at the same micro-op.
extern "C" __global__ void advance(const int* token, int position, int* token_index, int* position_index,
                                   const u32* abort, Entry* log) {
  const int next = *token;
  if (*abort) return;
  *token_index = next;
  *position_index = position;
  log[position] = {u64(next), whole_clock_ns()};
}
