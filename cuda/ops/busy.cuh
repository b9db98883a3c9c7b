#pragma once
#include "op.cuh"

template <class P>
struct Busy : Op {
  DEVICE void tile(Tile) { spin(); }
  DEVICE void finish() {
    if (!P::streams) spin();
  }

  DEVICE void spin() const {
    for (const u32 since = now_ns(); now_ns() - since < in.offset;) {
    }
  }
};
