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
// byte, and the kernel's own extra words.
typedef struct {
  uint count, words[CAPACITY * ENTRY_WORDS];
} Table;

#define PARAMETERS Table table BUFFERS(BUFFER_PARAMETER)
#define SLOT_WORDS ((LISTS + 3) / 4)

// The last entry that starts at or before this group.
INLINE void find_entry(uint entry[ENTRY_WORDS], const Table* table) {
#if CPU_SCHEDULE
  uint found = 0;
  while (found + 1 < table->count && table->words[(found + 1) * ENTRY_WORDS] <= GROUP_ID) ++found;
  for (int i = 0; i < ENTRY_WORDS; ++i) entry[i] = table->words[found * ENTRY_WORDS + i];
#else
  // A computed index would make each work-item copy the whole argument to its private memory.
  UNROLL for (int i = 0; i < ENTRY_WORDS; ++i) entry[i] = 0;
  UNROLL for (int other = 0; other < CAPACITY; ++other) {
    uint take = -(uint)((other < table->count) & (table->words[other * ENTRY_WORDS] <= GROUP_ID));
    UNROLL for (int i = 0; i < ENTRY_WORDS; ++i) entry[i] =
        bitselect(entry[i], table->words[other * ENTRY_WORDS + i], take);
  }
#endif
}

// Declares this group's `entry`, the `chunk` of that tensor, and its elements `begin` to `end`.
#define FIND_CHUNK                  \
  uint entry[ENTRY_WORDS];          \
  find_entry(entry, &table);        \
  uint chunk = GROUP_ID - entry[0]; \
  long begin = (long)chunk * CHUNK, end = min(begin + CHUNK, (long)entry[1])

// Declares a pointer to this group's tensor in one list.
#define FIND_TENSOR(name, list, TYPE)                                              \
  global BITS(TYPE) * name;                                                        \
  {                                                                                \
    uint slot = entry[2 + LISTS + list / 4] >> list % 4 * 8 & 255;                 \
    name = (global BITS(TYPE)*)(BUFFERS(CHOOSE_BUFFER) buffer0) + entry[2 + list]; \
  }

#define EXTRA_WORD(i) entry[2 + LISTS + SLOT_WORDS + (i)]

#define EACH_OWN_VECTOR(i) \
  for (long i = begin + get_local_id(0) * LANES; i < end; i += GROUP * LANES)
