// One launch serves several tensors of each of LISTS lists. Tensors that share a buffer share its
// argument, so that the kilobyte that every device allows goes a long way. A work-group serves one
// chunk.
#include "common/types.cl"

#define BUFFERS(X) \
  X(0)             \
  X(1)             \
  X(2)             \
  X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) X(17) X(18) X(19)
#define BUFFER_PARAMETER(i) , global char* buffer##i
#define CHOOSE_BUFFER(i) slot == i ? buffer##i:

// An entry is a tensor's first chunk, its length, its offset in each list, each list's buffer as a
// byte, and its numbers.
typedef struct {
  uint count, words[CAPACITY * ENTRY_WORDS];
} Table;

#define PARAMETERS Table table BUFFERS(BUFFER_PARAMETER)
#define SLOT_WORDS ((LISTS + 3) / 4)

// Declares this group's `entry`, the `chunk` of that tensor, and its elements `begin` to `end`.
#define FIND_CHUNK                                                      \
  uint entry = 0;                                                       \
  for (uint step = 32; step > 0; step /= 2) {                           \
    if (entry + step < table.count &&                                   \
        table.words[(entry + step) * ENTRY_WORDS] <= get_group_id(0)) { \
      entry += step;                                                    \
    }                                                                   \
  }                                                                     \
  uint chunk = get_group_id(0) - WORD(0);                               \
  long begin = (long)chunk * CHUNK, end = min(begin + CHUNK, (long)WORD(1))
#define WORD(i) table.words[entry * ENTRY_WORDS + (i)]

// Declares a pointer to this group's tensor in one list.
#define FIND_TENSOR(name, list, TYPE)                                             \
  global BITS(TYPE) * name;                                                       \
  {                                                                               \
    uint slot = WORD(2 + LISTS + list / 4) >> list % 4 * 8 & 255;                 \
    name = (global BITS(TYPE)*)(BUFFERS(CHOOSE_BUFFER) buffer0) + WORD(2 + list); \
  }

#define NUMBER_WORD(i, word) WORD(2 + LISTS + SLOT_WORDS + i * SCALAR_BITS / 32 + word)
#if SCALAR_BITS == 64
#define NUMBER(i) as_double((uint2)(NUMBER_WORD(i, 0), NUMBER_WORD(i, 1)))
#else
#define NUMBER(i) as_float(NUMBER_WORD(i, 0))
#endif

#define EACH_OWN_VECTOR(i) \
  for (long i = begin + get_local_id(0) * LANES; i < end; i += GROUP * LANES)
