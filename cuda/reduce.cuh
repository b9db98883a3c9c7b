// Reductions over the compute warps. Each has a fixed order, so a run repeats bit for bit.
// The scratch that they need is declared by the op's Python class.
#pragma once
#include "op.cuh"

DEVICE void sync_compute_warps() { named_barrier<COMPUTE_THREADS>(); }

// Every lane gets the combination of the values in its aligned group of LANES lanes, or in every APART-th.
template <int LANES = 32, int APART = 1, class T, class Combine>
DEVICE T reduce_lanes(T value, Combine combine) {
#pragma unroll
  for (int apart = LANES / 2; apart >= APART; apart /= 2)
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, apart));
  return value;
}

struct Plus {
  DEVICE float operator()(float a, float b) const { return a + b; }
};

struct Larger {
  template <class T>
  DEVICE T operator()(T a, T b) const {
    return max(a, b);
  }
};

// Every compute thread gets the combination of all their values. Two halves of scratch alternate,
// so one barrier a call is enough.
template <class T>
struct Exchange {
  Scratch scratch;
  int half = 0;

  template <class Combine>
  DEVICE T reduce(T value, Combine combine) {
    struct alignas(16) ByWarp {
      T of[COMPUTE_WARPS];
    };
    static_assert(2 * sizeof(ByWarp) <= EXCHANGE_BYTES);
    ByWarp* shared_values = reinterpret_cast<ByWarp*>(scratch.data) + (half ^= 1);
    value = reduce_lanes(value, combine);
    if (scratch.thread % 32 == 0) shared_values->of[scratch.warp] = value;
    sync_compute_warps();
    ByWarp values = *shared_values;
#pragma unroll
    for (int apart = COMPUTE_WARPS / 2; apart; apart /= 2) {
#pragma unroll
      for (int i = 0; i < apart; i++) values.of[i] = combine(values.of[i], values.of[i + apart]);
    }
    return values.of[0];
  }
};

// Adds up `parts` partial sums for each of a sequence of items, each of WIDTH values. A group of items shares
// a barrier, and the next group's parts may be written meanwhile.
template <int WIDTH>
struct WarpSums {
  static constexpr u32 GROUP = SUMS_AT_ONCE / WIDTH;

  Scratch scratch;
  u32 parts, first = 0;  // first: item of the group

  // One part's worth of padding puts neighbouring items in different banks.
  DEVICE float* part(u32 item, u32 number) const {
    return reinterpret_cast<float*>(scratch.data) +
           (item % (2 * GROUP) * (COMPUTE_WARPS + 1) + number) * WIDTH;
  }

  // One thread calls emit(item, index, sum) for each value of the group's items below `items`.
  template <class Emit>
  DEVICE void add_group(u32 items, Emit emit) {
    const u32 mine = first + scratch.thread / WIDTH, index = scratch.thread % WIDTH;
    first += GROUP;
    sync_compute_warps();
    if (mine >= min(first, items)) return;
    const float* values = part(mine, 0) + index;
    float sum = values[0];
#pragma unroll
    for (u32 number = 1; number < COMPUTE_WARPS; number++) sum += number < parts ? values[number * WIDTH] : 0;
    emit(mine, index, sum);
  }
};

// Each warp fills in its own T, and then every thread may read all of them.
template <class T, class Fill>
DEVICE const T* gather_from_warps(Scratch scratch, Fill fill) {
  fill(reinterpret_cast<T*>(scratch.data)[scratch.warp]);
  sync_compute_warps();
  return reinterpret_cast<const T*>(scratch.data);
}
