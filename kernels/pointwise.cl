// The pointwise engine. The innermost dimension is cut into runs, and a slot is one run of one row.
// gpu: a work-item computes one slot of one vector. cpu: it computes several slots of many.
//
// The host defines INPUTS(X), OUTPUTS(X), SCALARS(X) and BODY, which sets the outputs' names.
#include "common/extent.cl"
#include "common/math.cl"

typedef struct {
  Extent extent[DIMS];  // the first counts runs
  uint rank, slots, length, run, slots_per_item;
} Shape;

typedef struct {
  int of[DIMS];
} Strides;

// An input with no buffer is a number, whose bits come in place of the offset.
INLINE scalar number_in(long offset) {
  union {
    long bits;
    scalar value;
  } word = {offset};
  return word.value;
}

#define INPUT_PARAMETERS(name, T, THROUGH) , IN(T, name##_data), Strides name##_strides
#define OUTPUT_PARAMETERS(name, T, THROUGH) , OUT(T, name##_data), Strides name##_strides
#define SCALAR_PARAMETER(name) , scalar name##_value

#define START_AT(name, T, THROUGH) int name##_at = start * name##_strides.of[0];
#define MOVE_ALONG(name, T, THROUGH) name##_at += position * name##_strides.of[d];
#define ADDRESS(name, step) (name##_data + name##_data_offset + (name##_at + i * (step)))

#define READ_INPUT(name, T, THROUGH)                                                         \
  const vec name = name##_data ? ROUND(THROUGH, READ(T, ADDRESS(name, name##_strides.of[0]), \
                                                     name##_strides.of[0], count - i))       \
                               : (vec)number_in(name##_data_offset);
#define WRITE_OUTPUT(name, T, THROUGH)                                           \
  WRITE(T, ADDRESS(name, name##_strides.of[0]), name##_strides.of[0], count - i, \
        ROUND(THROUGH, name));
#define DECLARE_OUTPUT(name, T, THROUGH) vec name;
#define DECLARE_SCALAR(name) const vec name = name##_value;

// The cpu schedule's inner loop, for inputs that are contiguous or constant along a run.
#define INPUT_IS_DENSE(name, T, THROUGH) &&name##_strides.of[0] <= 1
#define OUTPUT_IS_DENSE(name, T, THROUGH) &&name##_strides.of[0] == 1
#define READ_CONSTANT(name, T, THROUGH)                                                   \
  const vec name##_constant = name##_data ? ROUND(THROUGH, (vec)GET(T, ADDRESS(name, 0))) \
                                          : (vec)number_in(name##_data_offset);
#define LOAD_INPUT(name, T, THROUGH) \
  const vec name =                   \
      name##_strides.of[0] ? ROUND(THROUGH, LOAD(T, ADDRESS(name, 1L))) : name##_constant;
#define STORE_OUTPUT(name, T, THROUGH) STORE(T, ADDRESS(name, 1L), ROUND(THROUGH, name));

ENTRY pointwise(Shape shape OUTPUTS(OUTPUT_PARAMETERS) INPUTS(INPUT_PARAMETERS)
                    SCALARS(SCALAR_PARAMETER)) {
  SCALARS(DECLARE_SCALAR)
  OUTPUTS(DECLARE_OUTPUT)
#if CPU_SCHEDULE
  uint first_slot = get_global_id(0) * shape.slots_per_item;
  for (uint slot = first_slot; slot < min(first_slot + shape.slots_per_item, shape.slots); ++slot) {
#else
  uint slot = get_global_id(0);
  if (slot < shape.slots) {
#endif
    uint rest = slot;
    int start = (shape.rank > 1 ? peel(&rest, shape.extent[0]) : rest) * shape.run;
    int count = min(shape.run, shape.length - start);
    INPUTS(START_AT)
    OUTPUTS(START_AT)
    COLD_LOOP for (int d = 1; d < DIMS; ++d) {
      if (d >= shape.rank) break;
      int position = peel(&rest, shape.extent[d]);
      INPUTS(MOVE_ALONG)
      OUTPUTS(MOVE_ALONG)
    }
#if CPU_SCHEDULE
    long i = 0;
    if (true INPUTS(INPUT_IS_DENSE) OUTPUTS(OUTPUT_IS_DENSE)) {
      INPUTS(READ_CONSTANT)
      for (; i + LANES <= count; i += LANES) {
        INPUTS(LOAD_INPUT)
        BODY;
        OUTPUTS(STORE_OUTPUT)
      }
    }
    for (; i < count; i += LANES)
#else
    const int i = 0;
#endif
    {
      INPUTS(READ_INPUT)
      BODY;
      OUTPUTS(WRITE_OUTPUT)
    }
  }
}
