// One launch serves several tensors of each of LISTS lists. Tensors that share a buffer share its
// argument, so that the kilobyte that every device allows goes a long way. A work-group serves one
// chunk.
//
// The host defines:
//   LISTS         how many lists there are
//   CAPACITY      the most entries in a table
//   ENTRY_WORDS   the words of one entry
//   CHUNK         the elements for one work-group
#include "common/types.cl"

// A kernel takes a Table, and then BUFFERS(BUFFER_PARAMETER).
#define BUFFERS(X) \
  X(0)             \
  X(1)             \
  X(2)             \
  X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) X(17) X(18) X(19)
#define BUFFER_PARAMETER(i) , global char* buffer##i
#define BUFFER_ARGUMENT(i) , buffer##i
#define CHOOSE_BUFFER(i) slot == i ? buffer##i:

// An entry is a tensor's length, its offset in each list, each list's buffer as a byte, and the
// kernel's own extra words.
typedef struct {
  uint count, words[CAPACITY * ENTRY_WORDS];
} Table;

// A work-group's share: the elements from `begin` to `end` of one entry's tensors.
typedef struct {
  long begin, end;
  uint entry[ENTRY_WORDS], number;
} Chunk;

INLINE uint chunks_in(const Table* table, uint entry) {
  return (table->words[entry * ENTRY_WORDS] - 1) / CHUNK + 1;
}

INLINE Chunk chunk_of(const Table* table, uint group) {
  Chunk chunk;
  chunk.number = group;
#if CPU_SCHEDULE
  uint found = 0;
  for (; chunk.number >= chunks_in(table, found); ++found) chunk.number -= chunks_in(table, found);
  EACH(i, ENTRY_WORDS) chunk.entry[i] = table->words[found * ENTRY_WORDS + i];
#else
  // A computed index would make each work-item copy the whole argument to its private memory.
  uint first = 0;
  EACH(i, ENTRY_WORDS) chunk.entry[i] = 0;
  EACH(other, CAPACITY) {
    uint take = -(uint)((other < table->count) & (first <= group));
    chunk.number = bitselect(chunk.number, group - first, take);
    first += chunks_in(table, other);
    EACH(i, ENTRY_WORDS)
      chunk.entry[i] = bitselect(chunk.entry[i], table->words[other * ENTRY_WORDS + i], take);
  }
#endif
  chunk.begin = (long)chunk.number * CHUNK;
  chunk.end = min(chunk.begin + CHUNK, (long)chunk.entry[0]);
  return chunk;
}

INLINE global char* buffer_of(const Chunk* chunk, int list BUFFERS(BUFFER_PARAMETER)) {
  uint slot = chunk->entry[1 + LISTS + list / 4] >> list % 4 * 8 & 255;
  return BUFFERS(CHOOSE_BUFFER) buffer0;
}

// A chunk's tensor in one list. Only a macro can pass the kernel's buffers on.
#define TENSOR_OF(TYPE, chunk, list) \
  ((global BITS(TYPE)*)buffer_of(&chunk, list BUFFERS(BUFFER_ARGUMENT)) + chunk.entry[1 + list])

INLINE uint extra_word(const Chunk* chunk, int i) {
  return chunk->entry[1 + LISTS + (LISTS + 3) / 4 + i];
}

#define EACH_OWN_VECTOR(i, chunk) \
  for (long i = chunk.begin + get_local_id(0) * LANES; i < chunk.end; i += GROUP * LANES)
