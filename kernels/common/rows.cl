// How the gpu schedule's teams hold the rows of a contiguous tensor. A chunk of a row is one vec
// for each member, whose loads are all issued together. A row of one chunk is read only once.
//
// The host defines:
//   FORM     how neighbouring work-items come to read neighbouring memory: one of the four below
//   OFFSET   int, or long if the tensor needs it
#include "common/team.cl"

#define QUADS 0    // The rows are aligned, and the members take turns at four elements.
#define SINGLES 1  // The members take turns at one element.
#define STAGED 2   // The group's short rows pass through local memory as one block.
#define COLUMNS 3  // A row's elements lie `inner` apart, and neighbours hold neighbouring rows.

typedef struct {
  Team team;
  bool busy;           // An idle team reads the last row, and writes nothing.
  long index;          // of the row that it reads
  long start, length;  // `start` is the row's offset, or the staged block's
  OFFSET inner;
  ints own;  // each lane's place in a chunk
#if FORM == STAGED
  local scalar *stage, *own_stage;
  ints flat, staged;  // the elements that this work-item moves, in the block and on the stage
  int block;
#endif
} Row;

// A staged row has a spare element for each member, which keeps the teams on different banks.
enum { STAGE_SIZE = FORM == STAGED ? (LANES + 1) * GROUP : 1 };

// This work-item's row. `scratch` has GROUP elements, and `stage` has STAGE_SIZE.
INLINE Row row_of(TeamRows rows, local scalar* scratch, local scalar* stage) {
  Team team = team_of(rows.members, scratch);
  Row row;
  int id = get_local_id(0), teams = GROUP >> (31 - clz(team.size));
  if (FORM == COLUMNS) {
    team.member = id >> (31 - clz(teams));
    team.row = (long)GROUP_ID * teams + (id & (teams - 1));
  }
  row.index = min(team.row, rows.count - 1);
  OFFSET index = row.index, inner = FORM == COLUMNS ? rows.inner : 1;
  row.team = team, row.busy = team.row < rows.count;
  row.length = rows.length, row.inner = inner;
  row.start = index + index / inner * inner * (rows.length - 1);
  row.own = FORM == QUADS ? (IOTA & ~3) * team.size + (IOTA & 3) + 4 * team.member
                          : IOTA * team.size + team.member;
#if FORM == STAGED
  long first = (long)GROUP_ID * teams;
  int pitch = (LANES + 1) * team.size;
  row.start = first * rows.length;
  row.block = min(rows.count - first, (long)teams) * rows.length;
  row.flat = min(IOTA * GROUP + id, (ints)(row.block - 1));
  ints rows_before = WIDE(as_int)(WIDE(as_uint)(row.flat) * rows.magic >> 20);
  row.staged = row.flat + rows_before * (pitch - (int)rows.length);
  row.stage = stage, row.own_stage = stage + (id - team.member) * (LANES + 1);
#endif
  return row;
}

// A chunk is named by its first element. The first chunk is 0, and a staged row has no other.
#define EACH_LATER_CHUNK(first, row)                                             \
  for (long first = LANES * row.team.size; FORM != STAGED && first < row.length; \
       first += LANES * row.team.size)

INLINE int chunk_size(Row row, long first) {
  return min(row.length - first, (long)LANES * row.team.size);
}

// `x` in the lanes that lie within the row, and `other` beyond its end.
INLINE vec within_row(Row row, long first, vec x, scalar other) {
  return TO_MASK(row.own < chunk_size(row, first)) ? x : (vec)other;
}

// The sum of a member's share of a chunk.
INLINE scalar chunk_sum(Row row, long first, vec x) {
  return lane_sum(within_row(row, first, x, 0));
}

// These move a member's `bits` from or to its `own` places in a chunk of `size` elements at `p`.
// Loads past the end repeat the last, since a branch would make each wait for the one before.
#if FORM == QUADS
#define QUAD(T, p, at) *(global JOIN(BITS(T), 4)*)(p + at)
#define LOAD_QUAD(T, p, at, size) QUAD(T, p, min(at, size - 4))
#define STORE_QUAD(T, p, at, size, quad) \
  if (at < size) QUAD(T, p, at) = quad
#if LANES == 4
#define LOAD_OWN(T, p, own, size, inner, bits) bits = LOAD_QUAD(T, p, own.s0, size)
#define STORE_OWN(T, p, own, size, inner, bits) STORE_QUAD(T, p, own.s0, size, bits)
#else
#define LOAD_OWN(T, p, own, size, inner, bits)                                         \
  bits = (WIDE(BITS(T)))(LOAD_QUAD(T, p, own.s0, size), LOAD_QUAD(T, p, own.s4, size), \
                         LOAD_QUAD(T, p, own.s8, size), LOAD_QUAD(T, p, own.sc, size))
#define STORE_OWN(T, p, own, size, inner, bits) \
  STORE_QUAD(T, p, own.s0, size, bits.s0123);   \
  STORE_QUAD(T, p, own.s4, size, bits.s4567);   \
  STORE_QUAD(T, p, own.s8, size, bits.s89ab);   \
  STORE_QUAD(T, p, own.sc, size, bits.scdef)
#endif
#else
INLINE WIDE(OFFSET) offsets_of(ints own, int size, OFFSET inner) {
  return WIDE(JOIN(convert_, OFFSET))(min(own, (ints)(size - 1))) * inner;
}
#define LOAD_OWN(T, p, own, size, inner, bits)    \
  WIDE(OFFSET) at = offsets_of(own, size, inner); \
  EACH(i, LANES) LANE(BITS(T), bits, i) = p[LANE(OFFSET, at, i)]
#define STORE_OWN(T, p, own, size, inner, bits)   \
  WIDE(OFFSET) at = offsets_of(own, size, inner); \
  EACH(i, LANES)                                  \
    if (LANE(int, own, i) < size) p[LANE(OFFSET, at, i)] = LANE(BITS(T), bits, i)
#endif

#define CHUNK_ACCESSORS(T)                                                             \
  INLINE WIDE(BITS(T)) chunk_bits_##T(Row row, global const BITS(T) * p, long first) { \
    int size = chunk_size(row, first);                                                 \
    p += first * row.inner;                                                            \
    WIDE(BITS(T)) bits;                                                                \
    LOAD_OWN(T, p, row.own, size, row.inner, bits);                                    \
    return bits;                                                                       \
  }                                                                                    \
  INLINE void write_chunk_##T(Row row, global BITS(T) * p, long first, vec x) {        \
    if (!row.busy) return;                                                             \
    int size = chunk_size(row, first);                                                 \
    p += first * row.inner;                                                            \
    WIDE(BITS(T)) bits = T##_encode(WIDE, x);                                          \
    STORE_OWN(T, p, row.own, size, row.inner, bits);                                   \
  }
DTYPES(CHUNK_ACCESSORS)

// The stored bits of a member's share of a single row, such as a weight that all rows use.
#define CHUNK_BITS(T, row, p, first) JOIN(chunk_bits_, T)(row, p, first)

// READ_CHUNK and WRITE_CHUNK move a member's share of a chunk of its own row of a tensor. All of a
// work-group must call them together.
#if FORM == STAGED
// From the order in which the group moves its block to the order in which teams hold it.
TOGETHER vec to_teams(Row row, vec x) {
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int i = 0; i < LANES; ++i) row.stage[LANE(int, row.staged, i)] = LANE(scalar, x, i);
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int i = 0; i < LANES; ++i) LANE(scalar, x, i) = row.own_stage[LANE(int, row.own, i)];
  return x;
}

// And back. A member writes only the places that it last read, so no barrier comes first.
TOGETHER vec from_teams(Row row, vec x) {
  UNROLL for (int i = 0; i < LANES; ++i) row.own_stage[LANE(int, row.own, i)] = LANE(scalar, x, i);
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int i = 0; i < LANES; ++i) LANE(scalar, x, i) = row.stage[LANE(int, row.staged, i)];
  return x;
}

#define READ_CHUNK(T, row, tensor, first) to_teams(row, GATHER(T, tensor + row.start, row.flat))
#define WRITE_CHUNK(T, row, tensor, first, x)                                                      \
  SCATTER(T, tensor + row.start, row.flat, (row.block - (int)get_local_id(0) + GROUP - 1) / GROUP, \
          from_teams(row, x))
#else
#define READ_CHUNK(T, row, tensor, first) DECODE(T, CHUNK_BITS(T, row, tensor + row.start, first))
#define WRITE_CHUNK(T, row, tensor, first, x) \
  JOIN(write_chunk_, T)(row, tensor + row.start, first, x)
#endif

// The total of the members' numbers, or the largest, for which NaNs may be passed over.
TOGETHER scalar across_row(Row row, scalar x, bool is_sum) {
#if FORM == COLUMNS
  int id = get_local_id(0), teams = GROUP >> (31 - clz(row.team.size)), other = id & (teams - 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  row.team.scratch[id] = x;
  barrier(CLK_LOCAL_MEM_FENCE);
  x = row.team.scratch[other];
  while ((other += teams) < GROUP) {
    x = is_sum ? x + row.team.scratch[other] : larger(x, row.team.scratch[other]);
  }
  return x;
#else
  return across_team(row.team, x, is_sum);
#endif
}
TOGETHER scalar row_sum(Row row, scalar x) { return across_row(row, x, true); }
TOGETHER scalar row_max(Row row, scalar x) { return across_row(row, x, false); }
