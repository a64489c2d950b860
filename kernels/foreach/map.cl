// Pointwise code over lists of dense tensors. The host defines DENSE(X), READS(X), WRITES(X),
// SINGLES(X) (lists of one-element tensors), NUMBERS(X), SETUP, which runs once, and BODY.
#include "common/math.cl"
#include "common/tensor_table.cl"

#if SCALAR_BITS == 64
#define NUMBER(i) as_double((uint2)(EXTRA_WORD(2 * i), EXTRA_WORD(2 * i + 1)))
#else
#define NUMBER(i) as_float(EXTRA_WORD(i))
#endif

#define FIND(name, list, TYPE) FIND_TENSOR(name##_data, list, TYPE)
#define READ_SINGLE(name, list, TYPE) const vec name = GET(TYPE, name##_data);
#define READ_NUMBER(name, i) const vec name = NUMBER(i);
#define DECLARE(name, list, TYPE) vec name;
#define READ_VECTOR(name, list, TYPE) name = READ(TYPE, name##_data + i, 1, end - i);
#define WRITE_VECTOR(name, list, TYPE) WRITE(TYPE, name##_data + i, 1, end - i, name);

ENTRY foreach_map(PARAMETERS) {
  FIND_CHUNK;
  DENSE(FIND)
  SINGLES(FIND)
  SINGLES(READ_SINGLE)
  NUMBERS(READ_NUMBER)
  SETUP;
  EACH_OWN_VECTOR(i) {
    DENSE(DECLARE)
    READS(READ_VECTOR)
    BODY;
    WRITES(WRITE_VECTOR)
  }
}
