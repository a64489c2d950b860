// Follows tensors of indices. The innermost dimension is cut into runs, and a slot is one run of
// one row. A work-item takes one slot (gpu) or several (cpu), and walks the repeated dimension in
// order.
//
// The host defines INDICES(X), which numbers the index tensors, and COMBINED over `old` and
// `fresh`.
#include "common/extent.cl"
#include "common/faults.cl"
#include "common/math.cl"

#define INDEX_FIELD(i) IndexingOperand index##i;
typedef struct {
  IndexingOperand values, view;
  INDICES(INDEX_FIELD)
  long repeats;
  Extent extent[INDEXING_DIMS];  // the first counts runs
  Runs runs;
} Plan;

#define OPERANDS(X) X(values) X(view) INDICES(JOIN(X, _INDEX))
#define START(name) long name##_at = plan.name.offset + start * plan.name.stride[0];
#define MOVE(name) name##_at += position * plan.name.stride[d];
#define REPEAT(name) name##_at += plan.name.repeat_stride;
#define STEP(name) (single ? plan.name.repeat_stride : plan.name.stride[0])
#define START_INDEX(i) START(index##i)
#define MOVE_INDEX(i) MOVE(index##i)
#define REPEAT_INDEX(i) REPEAT(index##i)
#define INDEX_PARAMETER(i) , global const BITS(INDEX) * index##i
#define FOLLOW(i)                                                                     \
  {                                                                                   \
    long given = index##i[index##i##_at + k * STEP(index##i)];                        \
    long wrapped = given < 0 && plan.runs.wraps ? given + plan.index##i.size : given; \
    valid &= in_range(wrapped, plan.index##i.size, given, fault);                     \
    shift += (ulong)wrapped * plan.index##i.step;                                     \
  }

// The cpu schedule finds several places before it moves any, as a load may have to wait until the
// addresses of all earlier stores are known.
#define MOVE_BATCH(size)                                                              \
  {                                                                                   \
    long places[size];                                                                \
    EACH(i, size) {                                                                   \
      long k = first + i, shift = 0;                                                  \
      bool valid = true;                                                              \
      INDICES(FOLLOW)                                                                 \
      places[i] = valid ? view_at + k * STEP(view) + shift : -1;                      \
    }                                                                                 \
    EACH(i, size)                                                                     \
      move(values + values_at + (first + i) * STEP(values), 0, view, places[i], 0, 1, \
           places[i] >= 0);                                                           \
  }

// Moves `count` elements, of which the view's are at `place` if `valid`.
INLINE void move(global BITS(VALUES) * values, int value_stride, global BITS(T) * view, long place,
                 int stride, int count, bool valid) {
#if defined(KERNEL_locate)
  for (int i = 0; i < min(count, LANES); ++i)
    values[i * value_stride] = valid ? place + i * stride : -1;
#elif defined(KERNEL_gather)
  if (count == 1) {
    *values = valid ? view[place] : 0;
  } else {
    WRITE(T, values, value_stride, count, valid ? READ(T, view + place, stride, count) : (vec)0);
  }
#else
  if (!valid) return;
  vec old = count == 1 ? (vec)GET(T, view + place) : READ(T, view + place, stride, count);
  vec fresh = count == 1 ? (vec)GET(VALUES, values) : READ(VALUES, values, value_stride, count);
  fresh = COMBINED;
  if (count == 1) {
    PUT(T, view + place, FIRST(fresh));
  } else {
    WRITE(T, view + place, stride, count, fresh);
  }
#endif
}

#if defined(KERNEL_locate)
ENTRY locate
#elif defined(KERNEL_gather)
ENTRY gather
#else
ENTRY scatter
#endif
    (Plan plan, OUT(i64, fault), global BITS(VALUES) * values,
     global BITS(T) * view INDICES(INDEX_PARAMETER)) {
  uint first_slot = get_global_id(0) * plan.runs.slots_per_item;
  for (uint slot = first_slot; slot < min(first_slot + plan.runs.slots_per_item, plan.runs.slots);
       ++slot) {
    uint rest = slot;
    int start = peel(&rest, plan.extent[0]) * plan.runs.run,
        count = min(plan.runs.run, plan.runs.length - start);
    OPERANDS(START)
    UP_TO(d, 1, plan.runs.rank, INDEXING_DIMS) {
      int position = peel(&rest, plan.extent[d]);
      OPERANDS(MOVE)
    }
    int value_stride = plan.values.stride[0], stride = plan.view.stride[0];
    // A run of one element makes the repeated dimension the line that is walked.
    const bool single = CPU_SCHEDULE && count == 1;
#if CPU_SCHEDULE
    for (long repeat = 0; (single || !plan.runs.whole_rows) && repeat < (single ? 1 : plan.repeats);
         ++repeat) {
      long first = 0, end = single ? plan.repeats : count;
      for (; first + 8 <= end; first += 8) MOVE_BATCH(8);
      COLD_LOOP for (; first < end; ++first) MOVE_BATCH(1);
      OPERANDS(REPEAT)
    }
    if (single || !plan.runs.whole_rows) continue;
#endif
    for (long repeat = 0; repeat < plan.repeats; ++repeat) {
      for (int k = 0; k < count; ++k) {
        long shift = 0;
        bool valid = true;
        INDICES(FOLLOW)
        if (!CPU_SCHEDULE && !plan.runs.whole_rows) {
          move(values + values_at + k * value_stride, 0, view, view_at + k * stride + shift, 0, 1,
               valid);
          continue;
        }
        for (; k < count; k += LANES) {
          move(values + values_at + k * value_stride, value_stride, view,
               view_at + k * stride + shift, stride, count - k, valid);
        }
      }
      OPERANDS(REPEAT)
    }
  }
}
