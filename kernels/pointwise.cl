// The pointwise engine. The innermost dimension is cut into runs, and a slot is one run of one row.
// gpu: a work-item computes one slot of one vector. cpu: it computes several slots of many.
// Where a GPU cannot load whole vectors, a slot has one element from each quarter of its row.
// They lie `apart`, and neighbouring work-items then take neighbouring elements.
//
// An X macro here is a field, a parameter or a statement that is repeated for each operand.
//
// The host defines:
//   INPUTS, OUTPUTS   X(name, dtype, the dtype that its values are rounded through) for each
//   SCALARS           X(name) for each number
//   BODY              code that sets the outputs' names from the others
//   DIMS              the most dimensions
//   DIVISOR           only if an input's zeros are to be reported: its name
#include "common/extent.cl"
#include "common/math.cl"
#ifdef DIVISOR
#include "common/faults.cl"
#endif

// A number's bits, or in the first word an offset.
typedef struct {
  long word[1 + COMPLEX];
} Words;

typedef struct {
  Words offset;
  int stride[DIMS];
} Operand;

#define OPERANDS(X) OUTPUTS(X) INPUTS(X)
#define AN_OPERAND(name, T, THROUGH) Operand name;
#define AN_INT(name, T, THROUGH) int name;
#define A_VEC(name, T, THROUGH) vec name;
#define A_NUMBER(name) Words name;

// Drivers spend time on each argument, so all but the buffers travel as one.
typedef struct {
  struct {
    OPERANDS(AN_OPERAND)
    SCALARS(A_NUMBER)
  } of;
  Extent extent[DIMS];  // the first counts runs
  Runs runs;
} Plan;

typedef struct {
  OPERANDS(AN_INT)
} Starts;

typedef struct {
  OPERANDS(A_VEC)
} Values;

// An input with no buffer is a number too, whose bits come in place of the offset.
INLINE scalar number_in(Words bits) {
#if COMPLEX && SCALAR_BITS == 64
  return as_double2((long2)(bits.word[0], bits.word[1]));
#elif COMPLEX || SCALAR_BITS == 64
  return JOIN(as_, SCALAR)(bits.word[0]);
#else
  return JOIN(as_, SCALAR)((int)bits.word[0]);
#endif
}

// BODY sees no name of the kernel's, so none can hide one of its own.
#define TAKE_INPUT(name, T, THROUGH) , const vec name
#define TAKE_SCALAR(name) , const vec name
#define KEEP_OUTPUT(name, T, THROUGH) kept_values_->name = name;
INLINE void run_body(Values* kept_values_ INPUTS(TAKE_INPUT) SCALARS(TAKE_SCALAR)) {
  OUTPUTS(A_VEC)
  BODY;
  OUTPUTS(KEEP_OUTPUT)
}

// Sets the outputs' values from the inputs'.
#define GIVE_INPUT(name, T, THROUGH) , values->name
#define GIVE_SCALAR(name) , (vec)number_in(plan->of.name)
INLINE void compute(Values* values, const Plan* plan) {
  run_body(values INPUTS(GIVE_INPUT) SCALARS(GIVE_SCALAR));
}

#if !CPU_SCHEDULE && LANES > 1
// A GPU loads every input's bits before it converts any, so that the loads overlap.
#define ITS_BITS(name, T, THROUGH) WIDE(BITS(T)) name;
typedef struct {
  OPERANDS(ITS_BITS)
} Stored;

#define FETCHER(T)                                                                   \
  INLINE WIDE(BITS(T)) fetch_##T(global const BITS(T) * p, int stride, int count) {  \
    if (stride == 1 && count == LANES && CAN_VECTORIZE(p)) return LOAD_VECTOR(T, p); \
    if (stride == 0) return *p;                                                      \
    ints at = counting(0, count) * stride;                                           \
    return (WIDE(BITS(T)))(p[0], p[at.s1], p[at.s2], p[at.s3]);                      \
  }
DTYPES(FETCHER)
#endif

#define BUFFER(name, T, THROUGH) , global BITS(T) * name##_data
#define CONST_BUFFER(name, T, THROUGH) , global const BITS(T) * name##_data

// PoCL would compile this three times if it were in the kernel.
COLD void compute_slots(uint item, Plan plan OUTPUTS(BUFFER) INPUTS(CONST_BUFFER), long message,
                        global long* fault) {
#if CPU_SCHEDULE
  uint first_slot = item * plan.runs.slots_per_item;
  for (uint slot = first_slot; slot < min(first_slot + plan.runs.slots_per_item, plan.runs.slots);
       ++slot) {
#else
  uint slot = item;
  if (slot < plan.runs.slots) {
#endif
    uint rest = slot;
    const int apart = CPU_SCHEDULE || LANES == 1 ? 1 : plan.runs.apart;
    int start =
        (plan.runs.rank > 1 ? peel(&rest, plan.extent[0]) : rest) * (apart > 1 ? 1 : plan.runs.run);
    int left = plan.runs.length - start;
    int count =
        apart > 1 ? 2 + (left > 2 * apart) + (left > 3 * apart) : min((int)plan.runs.run, left);
    Starts starts;
#define STRIDE(name) plan.of.name.stride[0]
#define START(name, T, THROUGH) starts.name = start * STRIDE(name);
    OPERANDS(START)
    UP_TO(d, 1, plan.runs.rank, DIMS) {
      int position = peel(&rest, plan.extent[d]);
#define MOVE_ALONG(name, T, THROUGH) starts.name += position * plan.of.name.stride[d];
      OPERANDS(MOVE_ALONG)
    }
#define ADDRESS(name, at) (name##_data + plan.of.name.offset.word[0] + (starts.name + at))
    Values values;
#if CPU_SCHEDULE
    // The quick loop, for inputs that are contiguous or constant along the run.
    long i = 0;
#define INPUT_IS_DENSE(name, T, THROUGH) &&STRIDE(name) <= 1
#define OUTPUT_IS_DENSE(name, T, THROUGH) &&STRIDE(name) == 1
    if (true INPUTS(INPUT_IS_DENSE) OUTPUTS(OUTPUT_IS_DENSE)) {
      Values constants;
#define READ_CONSTANT(name, T, THROUGH)                                         \
  constants.name = name##_data ? ROUND(THROUGH, (vec)GET(T, ADDRESS(name, 0L))) \
                               : (vec)number_in(plan.of.name.offset);
      INPUTS(READ_CONSTANT)
      for (; i + LANES <= count; i += LANES) {
#define LOAD_INPUT(name, T, THROUGH) \
  values.name = STRIDE(name) ? ROUND(THROUGH, LOAD(T, ADDRESS(name, i))) : constants.name;
        INPUTS(LOAD_INPUT)
#ifdef DIVISOR
        if (any_lane(values.DIVISOR == 0)) report(0, message, fault);
#endif
        compute(&values, &plan);
#define STORE_OUTPUT(name, T, THROUGH) STORE(T, ADDRESS(name, i), ROUND(THROUGH, values.name));
        OUTPUTS(STORE_OUTPUT)
      }
    }
    for (; i < count; i += LANES)
#else
    const int i = 0;
#endif
    {
#if CPU_SCHEDULE || LANES == 1
#define FETCHED(name, T) READ(T, ADDRESS(name, STRIDE(name) * i), STRIDE(name), count - i)
#else
      Stored stored;
#define FETCH(name, T, THROUGH) \
  stored.name = 0;              \
  if (name##_data) stored.name = fetch_##T(ADDRESS(name, 0), STRIDE(name) * apart, count);
      INPUTS(FETCH)
#define FETCHED(name, T) DECODE(T, stored.name)
#endif
#define READ_INPUT(name, T, THROUGH) \
  values.name =                      \
      name##_data ? ROUND(THROUGH, FETCHED(name, T)) : (vec)number_in(plan.of.name.offset);
      INPUTS(READ_INPUT)
#ifdef DIVISOR
      // Lanes past a row's end repeat its last element.
      if (any_lane(values.DIVISOR == 0)) report(0, message, fault);
#endif
      compute(&values, &plan);
#define WRITE_OUTPUT(name, T, THROUGH)                                       \
  WRITE(T, ADDRESS(name, STRIDE(name) * i), STRIDE(name) * apart, count - i, \
        ROUND(THROUGH, values.name));
      OUTPUTS(WRITE_OUTPUT)
    }
  }
}

#define DATA(name, T, THROUGH) , name##_data
#ifdef DIVISOR
ENTRY pointwise(Plan plan OUTPUTS(BUFFER) INPUTS(CONST_BUFFER), long message, OUT(i64, fault)) {
  compute_slots(get_global_id(0), plan OPERANDS(DATA), message, fault);
}
#else
ENTRY pointwise(Plan plan OUTPUTS(BUFFER) INPUTS(CONST_BUFFER)) {
  compute_slots(get_global_id(0), plan OPERANDS(DATA), 0, 0);
}
#endif
