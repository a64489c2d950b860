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

// An entry is a tensor's length, its offset in each list, each list's buffer as a byte, and the
// kernel's own extra words.
typedef struct {
  uint count, words[CAPACITY * ENTRY_WORDS];
} Table;

#define PARAMETERS Table table BUFFERS(BUFFER_PARAMETER)
#define SLOT_WORDS ((LISTS + 3) / 4)

#define CHUNKS_OF(i) ((table->words[(i) * ENTRY_WORDS] - 1) / CHUNK + 1)

// Gives the entry that this group serves, and returns which of its chunks.
INLINE uint find_entry(uint entry[ENTRY_WORDS], const Table* table) {
  uint chunk = GROUP_ID;
#if CPU_SCHEDULE
  uint found = 0;
  for (; chunk >= CHUNKS_OF(found); ++found) chunk -= CHUNKS_OF(found);
  for (int i = 0; i < ENTRY_WORDS; ++i) entry[i] = table->words[found * ENTRY_WORDS + i];
#else
  // A computed index would make each work-item copy the whole argument to its private memory.
  uint group = chunk, first = 0;
  UNROLL for (int i = 0; i < ENTRY_WORDS; ++i) entry[i] = 0;
  UNROLL for (int other = 0; other < CAPACITY; ++other) {
    uint take = -(uint)((other < table->count) & (first <= group));
    chunk = bitselect(chunk, group - first, take);
    first += CHUNKS_OF(other);
    UNROLL for (int i = 0; i < ENTRY_WORDS; ++i) entry[i] =
        bitselect(entry[i], table->words[other * ENTRY_WORDS + i], take);
  }
#endif
  return chunk;
}

// Declares this group's `entry`, the `chunk` of that tensor, and its elements `begin` to `end`.
#define FIND_CHUNK                                            \
  uint entry[ENTRY_WORDS], chunk = find_entry(entry, &table); \
  long begin = (long)chunk * CHUNK, end = min(begin + CHUNK, (long)entry[0])

// Declares a pointer to this group's tensor in one list.
#define FIND_TENSOR(name, list, TYPE)                                              \
  global BITS(TYPE) * name;                                                        \
  {                                                                                \
    uint slot = entry[1 + LISTS + list / 4] >> list % 4 * 8 & 255;                 \
    name = (global BITS(TYPE)*)(BUFFERS(CHOOSE_BUFFER) buffer0) + entry[1 + list]; \
  }

#define EXTRA_WORD(i) entry[1 + LISTS + SLOT_WORDS + (i)]

#define EACH_OWN_VECTOR(i) \
  for (long i = begin + get_local_id(0) * LANES; i < end; i += GROUP * LANES)
