// The pointwise engine. The innermost dimension is cut into runs, and a slot is one run of one row.
// gpu: a work-item computes one slot of one vector. cpu: it computes several slots of many.
// Where a GPU cannot load whole vectors, a slot has one element from each quarter of its row.
// They lie `apart`, and neighbouring work-items then take neighbouring elements.
//
// The host defines INPUTS(X), OUTPUTS(X), SCALARS(X) and BODY, which sets the outputs' names. It
// may name an input as DIVISOR, whose zeros are then reported.
#include "common/apart.cl"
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

// Drivers spend time on each argument, so all but the buffers travel as one.
#define OPERAND_FIELD(name, T, THROUGH) Operand name##_is;
#define SCALAR_FIELD(name) Words name##_bits;
typedef struct {
  OUTPUTS(OPERAND_FIELD)
  INPUTS(OPERAND_FIELD)
  SCALARS(SCALAR_FIELD)
  Extent extent[DIMS];  // the first counts runs
  Runs runs;
} Plan;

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

// The code sees no name of the kernel's, so none can hide one of its own.
#define DECLARE_OUTPUT(name, T, THROUGH) vec name;
#define RETURN_OUTPUT(name, T, THROUGH) name,
#define TAKE_INPUT(name, T, THROUGH) , const vec name
#define TAKE_SCALAR(name) , const vec name
typedef struct {
  OUTPUTS(DECLARE_OUTPUT)
} Results;

INLINE Results compute(int no_argument INPUTS(TAKE_INPUT) SCALARS(TAKE_SCALAR)) {
  OUTPUTS(DECLARE_OUTPUT)
  BODY;
  return (Results){OUTPUTS(RETURN_OUTPUT)};
}

#define GIVE_INPUT(name, T, THROUGH) , name##_value
#define GIVE_SCALAR(name) , (vec)number_in(plan.name##_bits)
#ifdef DIVISOR
// Lanes past a row's end repeat its last element.
#define CHECK_DIVISOR \
  if (any_lane(JOIN(DIVISOR, _value) == 0)) report(0, message, fault)
#define FAULT_PARAMETERS , long message, OUT(i64, fault)
#define FAULT_ARGUMENTS , message, BOTH(fault)
#else
#define CHECK_DIVISOR
#define FAULT_PARAMETERS
#define FAULT_ARGUMENTS
#endif
#define COMPUTE  \
  CHECK_DIVISOR; \
  const Results results = compute(0 INPUTS(GIVE_INPUT) SCALARS(GIVE_SCALAR))

#define INPUT_PARAMETER(name, T, THROUGH) , global const BITS(T) * name##_data
#define OUTPUT_PARAMETER(name, T, THROUGH) , global BITS(T) * name##_data

#define START_AT(name, T, THROUGH) int name##_at = start * plan.name##_is.stride[0];
#define MOVE_ALONG(name, T, THROUGH) name##_at += position * plan.name##_is.stride[d];
#define ADDRESS(name, step) (name##_data + plan.name##_is.offset.word[0] + (name##_at + i * (step)))

#define LANE_STRIDE(name) (plan.name##_is.stride[0] * apart)

#if CPU_SCHEDULE || LANES == 1
#define FETCH_INPUT(name, T, THROUGH)
#define FETCHED(name, T) \
  READ(T, ADDRESS(name, plan.name##_is.stride[0]), LANE_STRIDE(name), count - i)
#else
// Every input's bits are loaded before any is converted, so that the loads overlap.
#define FETCH_INPUT(name, T, THROUGH) \
  WIDE(BITS(T)) name##_stored = 0;    \
  if (name##_data) name##_stored = fetch_##T(ADDRESS(name, 0), LANE_STRIDE(name), count);
#define FETCHED(name, T) TO_VEC(T##_decode(WIDE, name##_stored))
#define FETCHER(T)                                                                   \
  INLINE WIDE(BITS(T)) fetch_##T(global const BITS(T) * p, int stride, int count) {  \
    if (stride == 1 && count == LANES && CAN_VECTORIZE(p)) return LOAD_VECTOR(T, p); \
    if (stride == 0) return *p;                                                      \
    ints at = counting(0, count) * stride;                                           \
    return (WIDE(BITS(T)))(p[0], p[at.s1], p[at.s2], p[at.s3]);                      \
  }
DTYPES(FETCHER)
#endif

#define READ_INPUT(name, T, THROUGH) \
  const vec name##_value =           \
      name##_data ? ROUND(THROUGH, FETCHED(name, T)) : (vec)number_in(plan.name##_is.offset);
#define WRITE_OUTPUT(name, T, THROUGH)                                            \
  WRITE(T, ADDRESS(name, plan.name##_is.stride[0]), LANE_STRIDE(name), count - i, \
        ROUND(THROUGH, results.name));

// The cpu schedule's inner loop, for inputs that are contiguous or constant along a run.
#define INPUT_IS_DENSE(name, T, THROUGH) &&plan.name##_is.stride[0] <= 1
#define OUTPUT_IS_DENSE(name, T, THROUGH) &&plan.name##_is.stride[0] == 1
#define READ_CONSTANT(name, T, THROUGH)                                                   \
  const vec name##_constant = name##_data ? ROUND(THROUGH, (vec)GET(T, ADDRESS(name, 0))) \
                                          : (vec)number_in(plan.name##_is.offset);
#define LOAD_INPUT(name, T, THROUGH) \
  const vec name##_value =           \
      plan.name##_is.stride[0] ? ROUND(THROUGH, LOAD(T, ADDRESS(name, 1L))) : name##_constant;
#define STORE_OUTPUT(name, T, THROUGH) STORE(T, ADDRESS(name, 1L), ROUND(THROUGH, results.name));

#define DATA(name, T, THROUGH) , name##_data
#define POINTWISE_PARAMETERS \
  Plan plan OUTPUTS(OUTPUT_PARAMETER) INPUTS(INPUT_PARAMETER) FAULT_PARAMETERS
#define POINTWISE_ARGUMENTS plan OUTPUTS(DATA) INPUTS(DATA) FAULT_ARGUMENTS
ENTRY_APART(pointwise, POINTWISE_PARAMETERS, POINTWISE_ARGUMENTS) {
#if CPU_SCHEDULE
  uint first_slot = ITEM * plan.runs.slots_per_item;
  for (uint slot = first_slot; slot < min(first_slot + plan.runs.slots_per_item, plan.runs.slots);
       ++slot) {
#else
  uint slot = get_global_id(0);
  if (slot < plan.runs.slots) {
#endif
    uint rest = slot;
    const int apart = CPU_SCHEDULE || LANES == 1 ? 1 : plan.runs.apart;
    int start =
        (plan.runs.rank > 1 ? peel(&rest, plan.extent[0]) : rest) * (apart > 1 ? 1 : plan.runs.run);
    int left = plan.runs.length - start;
    int count =
        apart > 1 ? 2 + (left > 2 * apart) + (left > 3 * apart) : min((int)plan.runs.run, left);
    INPUTS(START_AT)
    OUTPUTS(START_AT)
    UP_TO(d, 1, plan.runs.rank, DIMS) {
      int position = peel(&rest, plan.extent[d]);
      INPUTS(MOVE_ALONG)
      OUTPUTS(MOVE_ALONG)
    }
#if CPU_SCHEDULE
    long i = 0;
    if (true INPUTS(INPUT_IS_DENSE) OUTPUTS(OUTPUT_IS_DENSE)) {
      INPUTS(READ_CONSTANT)
      for (; i + LANES <= count; i += LANES) {
        INPUTS(LOAD_INPUT)
        COMPUTE;
        OUTPUTS(STORE_OUTPUT)
      }
    }
    for (; i < count; i += LANES)
#else
    const int i = 0;
#endif
    {
      INPUTS(FETCH_INPUT)
      INPUTS(READ_INPUT)
      COMPUTE;
      OUTPUTS(WRITE_OUTPUT)
    }
  }
}
