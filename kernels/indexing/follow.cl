// Follows tensors of indices. The innermost dimension is cut into runs, and a slot is one run of
// one row. A work-item takes one slot (gpu) or several (cpu), and walks the repeated dimension in
// order.
//
// The host defines:
//   INDICES         X(i) for each index tensor, counted from 0
//   INDEX, VALUES   the dtypes of the indices and of the values
//   COMBINED        what `scatter` stores, as an expression of `old` and `fresh`
#include "common/extent.cl"
#include "common/faults.cl"
#include "common/math.cl"

// The operands are the values, the view that is indexed, and the index tensors.
#define PLUS_ONE(i) +1
enum { OF_VALUES, OF_VIEW, OF_INDEX, INDEX_COUNT = 0 INDICES(PLUS_ONE) };
enum { OPERANDS = OF_INDEX + INDEX_COUNT };

typedef struct {
  IndexingOperand operand[OPERANDS];
  long repeats;
  Extent extent[INDEXING_DIMS];  // the first counts runs
  Runs runs;
} Plan;

// Element k of a line is at `at + k * step` in each operand.
typedef struct {
  long at[OPERANDS], step[OPERANDS];
} Line;

INLINE long offset_of(const Line* line, int operand, long k) {
  return line->at[operand] + k * line->step[operand];
}

// Finds how far the indices of element k move it in the view, and returns whether all are in range.
INLINE bool follow(long* shift, const Plan* plan, global const BITS(INDEX) * indices[INDEX_COUNT],
                   const Line* line, long k, global long* fault) {
  bool valid = true;
  *shift = 0;
  EACH(i, INDEX_COUNT) {
    long given = indices[i][offset_of(line, OF_INDEX + i, k)];
    long size = plan->operand[OF_INDEX + i].size;
    long wrapped = given < 0 && plan->runs.wraps ? given + size : given;
    valid &= in_range(wrapped, size, given, fault);
    *shift += (ulong)wrapped * plan->operand[OF_INDEX + i].step;
  }
  return valid;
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

// The cpu schedule finds up to eight places before it moves any, as a load may have to wait until
// the addresses of all earlier stores are known.
INLINE void move_batch(const Plan* plan, global BITS(VALUES) * values, global BITS(T) * view,
                       global const BITS(INDEX) * indices[INDEX_COUNT], const Line* line,
                       long first, int count, global long* fault) {
  long places[8];
  EACH(i, count) {
    long shift;
    bool valid = follow(&shift, plan, indices, line, first + i, fault);
    places[i] = valid ? offset_of(line, OF_VIEW, first + i) + shift : -1;
  }
  EACH(i, count)
    move(values + offset_of(line, OF_VALUES, first + i), 0, view, places[i], 0, 1, places[i] >= 0);
}

#define INDEX_PARAMETER(i) , global const BITS(INDEX) * index##i
#if defined(KERNEL_locate)
ENTRY locate
#elif defined(KERNEL_gather)
ENTRY gather
#else
ENTRY scatter
#endif
    (Plan plan, OUT(i64, fault), global BITS(VALUES) * values,
     global BITS(T) * view INDICES(INDEX_PARAMETER)) {
  global const BITS(INDEX) * indices[INDEX_COUNT];
#define LIST_INDEX(i) indices[i] = index##i;
  INDICES(LIST_INDEX)
  uint first_slot = get_global_id(0) * plan.runs.slots_per_item;
  for (uint slot = first_slot; slot < min(first_slot + plan.runs.slots_per_item, plan.runs.slots);
       ++slot) {
    uint rest = slot;
    int start = peel(&rest, plan.extent[0]) * plan.runs.run,
        count = min(plan.runs.run, plan.runs.length - start);
    // A run of one element makes the repeated dimension the line that is walked.
    const bool single = CPU_SCHEDULE && count == 1;
    Line line;
    EACH(o, OPERANDS) {
      line.at[o] = plan.operand[o].offset + start * plan.operand[o].stride[0];
      line.step[o] = single ? plan.operand[o].repeat_stride : plan.operand[o].stride[0];
    }
    UP_TO(d, 1, plan.runs.rank, INDEXING_DIMS) {
      int position = peel(&rest, plan.extent[d]);
      EACH(o, OPERANDS) line.at[o] += position * plan.operand[o].stride[d];
    }
#if CPU_SCHEDULE
    for (long repeat = 0; (single || !plan.runs.whole_rows) && repeat < (single ? 1 : plan.repeats);
         ++repeat) {
      long k = 0, end = single ? plan.repeats : count;
      for (; k + 8 <= end; k += 8) move_batch(&plan, values, view, indices, &line, k, 8, fault);
      COLD_LOOP for (; k < end; ++k) move_batch(&plan, values, view, indices, &line, k, 1, fault);
      EACH(o, OPERANDS) line.at[o] += plan.operand[o].repeat_stride;
    }
    if (single || !plan.runs.whole_rows) continue;
#endif
    int value_stride = plan.operand[OF_VALUES].stride[0], stride = plan.operand[OF_VIEW].stride[0];
    for (long repeat = 0; repeat < plan.repeats; ++repeat) {
      global BITS(VALUES)* row = values + line.at[OF_VALUES];
      for (int k = 0; k < count; ++k) {
        long shift;
        bool valid = follow(&shift, &plan, indices, &line, k, fault);
        long place = line.at[OF_VIEW] + shift;
        if (!CPU_SCHEDULE && !plan.runs.whole_rows) {
          move(row + k * value_stride, 0, view, place + k * stride, 0, 1, valid);
          continue;
        }
        for (; k < count; k += LANES)
          move(row + k * value_stride, value_stride, view, place + k * stride, stride, count - k,
               valid);
      }
      EACH(o, OPERANDS) line.at[o] += plan.operand[o].repeat_stride;
    }
  }
}
