// The loop around a user's function of single elements. INPUTS are the numbers of its operands.
#pragma once
#include "op.cuh"

template <class P, class Element, int... INPUTS>
struct MapElements : Op {
  Matrix<bf16> out = operand<bf16>(0);

  DEVICE void finish() {
    for_each(out.rows, (out.columns + 3) / 4, [&](int r, int quad) {
      store4(out[r] + 4 * quad,
             of_four(load4(operand<bf16>(INPUTS)[P::one_row >> INPUTS & 1 ? 0 : r] + 4 * quad)...));
    });
  }

  template <class... Quads>
  static DEVICE float4 of_four(Quads... v) {
    return {Element::of(v.x...), Element::of(v.y...), Element::of(v.z...), Element::of(v.w...)};
  }
};
