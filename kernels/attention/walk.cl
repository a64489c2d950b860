// Which tokens a work-group visits. It has some tokens of its own, queries or keys, in one
// sequence. It meets those of the other kind in turns, each a run of neighbours in memory, and
// reads no others. They follow from the sequence's offsets, a window, a table of pages or a list of
// blocks. A table's entry that is out of range is reported, and stands for no tokens.
//
// The host defines:
//   GENERAL              whether there is more than a dense batch, a bias and a causal mask
//   GIVEN                TENSOR(dtype, name) and NUMBER(type, name) for each further argument
//   PACKED, PACKED_KEYS  whether those have query_offsets, and key_offsets
//   COUNTED              the same for key_counts, the keys that each sequence uses
//   LEFT_PADDED          for padding, the keys that each sequence skips
//   PAGED                for pages, [sequence, page of the sequence]
//   LISTED, LISTS_FULL   for partial_counts and partial_blocks, and their full_ ones
//   EXTRA_GRADIENT       for logsumexp_grads
#include "attention/problem.cl"
#include "common/faults.cl"

// A kernel's parameters end in GIVEN_PARAMETERS, and it gathers them with GIVEN_VALUES.
#if GENERAL
#define TENSOR_PARAMETER(T, name) , IN(T, name)
#define NUMBER_PARAMETER(type, name) , type name
#define TENSOR_FIELD(T, name) global const BITS(T) * name;
#define NUMBER_FIELD(type, name) type name;
#define TENSOR_VALUE(T, name) , name + name##_offset
#define NUMBER_VALUE(type, name) , name
#define GIVEN_PARAMETERS \
  Visibility visibility, OUT(i64, fault) GIVEN(TENSOR_PARAMETER, NUMBER_PARAMETER)
#define GIVEN_VALUES {&visibility, fault + fault_offset GIVEN(TENSOR_VALUE, NUMBER_VALUE)}
typedef struct {
  const Visibility* seen;
  global long* fault;
  GIVEN(TENSOR_FIELD, NUMBER_FIELD)
} Extras;

INLINE bool is_fine(const Extras* given, bool condition, int cause) {
  if (!condition) report(0, given->seen->messages[cause], given->fault);
  return condition;
}
#else
#define GIVEN_PARAMETERS int nothing
#define GIVEN_VALUES 0
typedef int Extras;
#endif

// A work-group's sequence and its own tokens. Tokens are counted from their sequence's start.
typedef struct {
  uint pair;        // for start_of()
  int batch, head;  // for tables and mods, where a packed sequence counts as a batch
  int first_query, queries, first_key, keys, padding;
  int low, high;     // a query sees the keys from query + low to query + high
  int first, count;  // of the own tokens. The count may exceed what a work-group takes
} Place;

#if PACKED
// Two more sequences, -1 and `sequences`, have the tokens before the first offset and after the
// last. They see nothing, and so their results are zero.
#define OFFSET_IN(offsets, i, sequences, total) \
  ((i) < 0 ? 0 : (i) > (sequences) ? (total) : (int)clamp((long)offsets[i], 0L, (long)(total)))

INLINE int offset_of(const AttentionLayout* problem, const Extras* given, int i, bool of_keys) {
  int sequences = given->seen->sequences;
#if PACKED_KEYS
  if (of_keys) return OFFSET_IN(given->key_offsets, i, sequences, PAGED ? INT_MAX : problem->keys);
#endif
  return OFFSET_IN(given->query_offsets, i, sequences, problem->queries);
}

// The host does not know the lengths. It gives each sequence the blocks that its tokens touch in
// the whole tensor, counting a shared one for both, so that a binary search finds a block's owner.
INLINE int first_block(const AttentionLayout* problem, const Extras* given, int i, int own,
                       bool of_keys) {
  return offset_of(problem, given, i, of_keys) / own + (own > 1 ? i + 1 : 0);
}

INLINE void check_offsets(const AttentionLayout* problem, const Extras* given, int i) {
  long start = given->query_offsets[i], end = given->query_offsets[i + 1];
  is_fine(given, 0 <= start && start <= end && end <= problem->queries, BAD_OFFSETS);
#if PACKED_KEYS
  start = given->key_offsets[i], end = given->key_offsets[i + 1];
  is_fine(given, 0 <= start && start <= end && end <= (PAGED ? INT_MAX : problem->keys),
          BAD_OFFSETS);
#endif
}

// Returns whether the sequence is one of the user's.
INLINE bool find_sequence(const AttentionLayout* problem, const Extras* given, Place* place,
                          int block, int blocks, int own, bool owns_keys) {
  int sequences = given->seen->sequences, i = -1;
  for (int other = block; other < sequences; other += blocks) check_offsets(problem, given, other);
  for (int last = sequences; i < last;) {
    int middle = last - (last - i) / 2;
    bool is_later = first_block(problem, given, middle, own, owns_keys) > block;
    i = is_later ? i : middle, last = is_later ? middle - 1 : last;
  }
  bool exists = 0 <= i && i < sequences;
  place->batch = clamp(i, 0, sequences - 1);
  place->first = (block - first_block(problem, given, i, own, owns_keys)) * own;
  place->first_query = offset_of(problem, given, i, false);
  place->queries = max(offset_of(problem, given, i + 1, false) - place->first_query, 0);
#if PACKED_KEYS
  place->first_key = offset_of(problem, given, i, true);
  place->keys = max(offset_of(problem, given, i + 1, true) - place->first_key, 0);
#endif
  if (!exists && owns_keys) place->queries = 0;
  if (!exists && !owns_keys) place->keys = 0;
  return exists;
}
#endif

#if GENERAL
INLINE void count_keys(const Extras* given, Place* place) {
  long room = PAGED ? (long)given->seen->most_pages * given->seen->block_size : place->keys;
  long keys = place->keys;
#if COUNTED
  keys = (long)given->key_counts[place->batch] + given->seen->added_keys;
#endif
  place->keys = is_fine(given, 0 <= keys && keys <= room, BAD_COUNT) ? keys : 0;
#if LEFT_PADDED
  long padding = given->padding[place->batch];
  place->padding = is_fine(given, 0 <= padding && padding <= keys, BAD_COUNT) ? padding : 0;
#endif
}
#endif

// `index` numbers the work-group's block of `own` tokens, and its set of so many `heads`. Under
// GENERAL, a work-group with a count below 1 has nothing to do.
INLINE Place place_of(const AttentionLayout* problem, const Extras* given, uint index,
                      Extent blocks, int own, uint heads, bool owns_keys) {
  uint block = peel(&index, blocks), batch = index * heads, head = peel(&batch, problem->heads);
  // The last queries first, as under a causal mask they take longest.
  if (!owns_keys) block = blocks.size - 1 - block;
  Place place = {index * heads, batch, head, 0, problem->queries, 0,
                 problem->keys, 0,     0,    0, block * own,      0};
  int end = INT_MAX;
#if GENERAL
  const Visibility* seen = given->seen;
  bool exists = true;
#if PACKED
  exists = find_sequence(problem, given, &place, block, blocks.size, own, owns_keys);
#elif LISTED
  uint within = peel(&block, seen->own_shares);
  place.first = block * seen->own_block_size + within * own;
  end = (block + 1) * seen->own_block_size;
#endif
  if (exists && (COUNTED || LEFT_PADDED || PAGED)) count_keys(given, &place);
  if (PAGED) place.first_key = 0;
  int lead = seen->from_the_end ? place.keys - place.queries : 0;
  place.low = lead - seen->behind, place.high = lead + seen->ahead;
#endif
  place.count = min(end, owns_keys ? place.keys : place.queries) - place.first;
  return place;
}

// The other tokens that the own ones may see.
typedef struct {
  int begin, end;
  uint turns;
  uint first_turn;        // with pages: how many turns would come before `begin`
  int partial, at, full;  // with lists: how many blocks are partial, and where both lists start
} Walk;

#if LISTED
INLINE int start_in(const int strides[3], const Extras* given, const Place* place, int head) {
  return place->batch * strides[0] + (place->head + head) * strides[1] +
         place->first / given->seen->own_block_size * strides[2];
}

INLINE int checked_count(const Extras* given, long count, int most) {
  return is_fine(given, 0 <= count && count <= most, BAD_BLOCK) ? count : 0;
}
#endif

// `head` is counted from the place's, and a turn has at most `stream` tokens.
INLINE Walk walk_of(const AttentionLayout* problem, const Extras* given, const Place* place,
                    int head, int own, int stream, bool owns_keys) {
  Walk walk = {0, owns_keys ? place->queries : place->keys, 0, 0, 0, 0, 0};
#if !GENERAL
  // There is always a turn, though the mask may hide all of it.
  if (problem->causal && owns_keys) walk.begin = min(place->first, walk.end - 1) / stream * stream;
  if (problem->causal && !owns_keys) walk.end = min(walk.end, place->first + own);
#else
  const Visibility* seen = given->seen;
  int last = place->first + min(place->count, own) - 1;
  walk.begin = max(place->first + (owns_keys ? -place->high : place->low), place->padding);
  walk.end = min(walk.end, last + 1 + (owns_keys ? -place->low : place->high));
  if (walk.begin >= walk.end) return walk;
  walk.begin &= -seen->alignment;
#endif
#if LISTED
  const BlockList *partial = &seen->partial, *full = &seen->full;
  walk.at = start_in(partial->blocks, given, place, head);
  int blocks = walk.partial = checked_count(
      given, given->partial_counts[start_in(partial->counts, given, place, head)], partial->most);
#if LISTS_FULL
  walk.full = start_in(full->blocks, given, place, head);
  blocks += checked_count(given, given->full_counts[start_in(full->counts, given, place, head)],
                          full->most);
#endif
  walk.turns = blocks * seen->shares.size;
#elif PAGED
  uint size = seen->block_size, each = seen->shares.size, end = walk.end - 1;
  walk.first_turn = walk.begin / size * each + walk.begin % size / stream;
  walk.turns = end / size * each + end % size / stream + 1 - walk.first_turn;
#else
  walk.turns = (uint)(walk.end - walk.begin + stream - 1) / stream;
#endif
  return walk;
}

// The tokens from `token` on that lie before `end`, at most `stream` of them. There may be none,
// but the one before `end` can always be read.
typedef struct {
  int token, end;
  int moved, page;  // what makes a token a row of its tensor, and the page that has it
  int is_partial;   // whether mask_mod has a say
} Turn;

// One past the walk's last has no tokens.
INLINE Turn turn_at(const Extras* given, const Place* place, const Walk* walk, uint number,
                    int stream, bool owns_keys) {
  Turn turn = {walk->begin + number * stream, walk->end,
               owns_keys ? place->first_query : place->first_key, 0, true};
#if GENERAL
  const Visibility* seen = given->seen;
  bool exists = number < walk->turns;
#if LISTED || PAGED
  uint entry = walk->first_turn + number;
  int within = peel(&entry, seen->shares) * stream, size = seen->block_size;
  long found = 0;
#endif
#if LISTED
  turn.is_partial = entry < walk->partial;
  if (exists && turn.is_partial)
    found = given->partial_blocks[walk->at + entry * seen->partial.blocks[3]];
#if LISTS_FULL
  if (exists && !turn.is_partial)
    found = given->full_blocks[walk->full + (entry - walk->partial) * seen->full.blocks[3]];
#endif
  exists &= is_fine(given, 0 <= found && found < seen->most_blocks, BAD_BLOCK);
  // A mask that was made for more tokens may list blocks past the last.
  exists &= found * size < walk->end;
  turn.token = found * size + within, turn.end = min((long)walk->end, (found + 1) * size);
#elif PAGED
  if (exists) found = given->pages[(long)place->batch * seen->most_pages + entry];
  exists &= is_fine(given, 0 <= found && found < seen->most_blocks, BAD_PAGE);
  int start = entry * size;
  turn.token = max(start + within, walk->begin);
  turn.end = min(start + min(within + stream, size), walk->end);
  turn.moved = -start, turn.page = found;
#endif
  if (!exists) turn.token = turn.end = 1, turn.moved = turn.page = turn.is_partial = 0;
#endif
  return turn;
}

// Where a turn's page starts, in the keys or in the values.
INLINE long page_start(const Extras* given, Turn turn, bool of_values) {
#if PAGED
  return turn.page * (of_values ? given->seen->value_page : given->seen->key_page);
#else
  return 0;
#endif
}

// Each of several splits takes so many turns, and the last ones fewer or none.
INLINE uint turns_each(uint turns, Extent splits) {
  uint each = turns + splits.size - 1;
  peel(&each, splits);
  return each;
}

// What the gradient of a query's logsumexp adds to those of all its weights.
INLINE scalar extra_slope(const AttentionLayout* problem, const Extras* given, long row) {
#if EXTRA_GRADIENT
  return given->logsumexp_grads[row] * problem->unit;
#else
  return 0;
#endif
}
