// Pointwise code over lists of dense tensors. A work-group takes one chunk of one tensor in each
// list, and a work-item a vector at a time.
//
// The host defines:
//   DENSE           X(name, list, dtype) for each list of such tensors
//   READS, WRITES   the same for those of them that are read, and that are written
//   SINGLES         the same for each list of one-element tensors
//   NUMBERS         X(name, place) for each number among an entry's extra words
//   SETUP           code that runs once, and sees the singles and the numbers by name
//   BODY            code for one vector, which sees every name, and each tensor as name_data
#include "common/math.cl"
#include "common/tensor_table.cl"

INLINE scalar number_of(const Chunk* chunk, int i) {
#if SCALAR_BITS == 64
  return as_double((uint2)(extra_word(chunk, 2 * i), extra_word(chunk, 2 * i + 1)));
#else
  return as_float(extra_word(chunk, i));
#endif
}

// Each X macro here is a statement that is repeated for every name in a list.
ENTRY foreach_map(Table table BUFFERS(BUFFER_PARAMETER)) {
  Chunk chunk = chunk_of(&table, GROUP_ID);
#define FIND(name, list, TYPE) global BITS(TYPE)* name##_data = TENSOR_OF(TYPE, chunk, list);
  DENSE(FIND)
  SINGLES(FIND)
#define READ_SINGLE(name, list, TYPE) const vec name = GET(TYPE, name##_data);
  SINGLES(READ_SINGLE)
#define READ_NUMBER(name, place) const vec name = number_of(&chunk, place);
  NUMBERS(READ_NUMBER)
  SETUP;
  EACH_OWN_VECTOR(i, chunk) {
#define DECLARE(name, list, TYPE) vec name;
    DENSE(DECLARE)
#define READ_VECTOR(name, list, TYPE) name = READ(TYPE, name##_data + i, 1, chunk.end - i);
    READS(READ_VECTOR)
    BODY;
#define WRITE_VECTOR(name, list, TYPE) WRITE(TYPE, name##_data + i, 1, chunk.end - i, name);
    WRITES(WRITE_VECTOR)
  }
}
