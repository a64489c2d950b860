// How both schedules of the reduction engine find their inputs and deliver their results.
//
// A vector's lanes lie `across` neighbouring outputs, or else along the reduced elements. The
// innermost dimension on that side is cut into runs; a slot is one run, or on the other side one
// element. A long reduction is split into parts, and further launches merge their partial results.
//
// Where a GPU cannot load whole vectors, a run has one element from each quarter of its dimension.
// They lie `apart`, and neighbouring slots then hold neighbouring elements.
//
// The host defines:
//   INPUTS                       how many inputs there are
//   T0, T1, T2, T3, OUT0, OUT1   the dtypes of the inputs and of the outputs
//   STAGED                       gpu: whether short rows first go to local memory as one block
//   MOST_DIMS                    gpu: a bound on either side's rank
#include "common/extent.cl"
#include "reduce/kinds.cl"

// Staged rows have one dimension on each side, and one part. A lower MOST_DIMS leaves the other
// dimensions' strides out of a GPU's scalar registers, which cannot hold them all.
#if CPU_SCHEDULE
#define STAGED 0
#define MOST_DIMS REDUCE_DIMS
#endif
INLINE uint rank_of(const ReduceSide* side) { return STAGED ? 1 : side->rank; }

typedef struct {
  global const BITS(T0) * x0;
  global const BITS(T1) * x1;
  global const BITS(T2) * x2;
  global const BITS(T3) * x3;
  global BITS(OUT0) * out0;
  global BITS(OUT1) * out1;
  global scalar* partials;
  global long* partial_indices;
  scalar p;
} Tensors;

INLINE Offsets moved(Offsets at, Offsets stride, long steps) {
  UNROLL for (int i = 0; i < 5; ++i) at.of[i] += steps * stride.of[i];
  return at;
}

typedef struct {
  Offsets at;
  long first;  // its first element's place among the side's elements
  int count;
} Slot;

// How far apart a run's elements lie, and how far apart the runs begin.
INLINE uint apart_of(const ReduceSide* side) { return CPU_SCHEDULE ? 1 : side->apart; }
INLINE uint pace_of(const ReduceSide* side) { return apart_of(side) == 1 ? side->run : 1; }

INLINE Slot find_slot(const ReduceSide* side, uint slot) {
  long start = (long)(rank_of(side) > 1 ? peel(&slot, side->extent[0]) : slot) * pace_of(side);
  long left = side->length - start, apart = apart_of(side);
  Slot found;
  found.first = start;
  found.count = apart == 1 ? min((long)side->run, left)
                           : 1 + (left > apart) + (left > 2 * apart) + (left > 3 * apart);
  UNROLL for (int i = 0; i < 5; ++i) found.at.of[i] = start * side->stride[0].of[i];
  if (rank_of(side) > 1) found.first += slot * side->length;
  UP_TO(d, 1, rank_of(side), MOST_DIMS) {
    found.at = moved(found.at, side->stride[d], peel(&slot, side->extent[d]));
  }
  return found;
}

INLINE Accumulator read_partials(const ReducePlan* plan, Tensors t, long at, long stride,
                                 int count) {
  Accumulator a;
  at += plan->read_at;
  UNROLL for (int f = 0; f < FIELDS; ++f) {
    a.field[f] = READ(MATH, t.partials + f * plan->field_stride + at, stride, count);
  }
#if INDEXED
  a.index = read_indices(t.partial_indices + at, stride, count);
#endif
  return a;
}

// Stores the results for a vector of outputs, `skip` into a kept slot.
INLINE void deliver(const ReducePlan* plan, Tensors t, Slot kept, int skip, uint part,
                    Accumulator a) {
  int count = kept.count - skip;
  long apart = apart_of(&plan->kept);
  if (!STAGED && plan->write_at >= 0) {
    long at = plan->write_at + part * plan->outputs + kept.first + skip;
    UNROLL for (int f = 0; f < FIELDS; ++f) {
      WRITE(MATH, t.partials + f * plan->field_stride + at, apart, count, a.field[f]);
    }
#if INDEXED
    write_indices(t.partial_indices + at, apart, count, a.index);
#endif
    return;
  }
  long stride = plan->kept.stride[0].of[TAG] * apart, at = kept.at.of[TAG] + skip * stride;
  if (t.out0) WRITE(OUT0, t.out0 + at, stride, count, finish(a, t.p));
#if INDEXED
  write_indices(t.out1 + at, stride, count, a.index);
#elif FIELDS > 1
  // The second sum of a pair, or the mean.
  if (t.out1) WRITE(OUT1, t.out1 + at, stride, count, a.field[FIELDS == 2]);
#endif
}
