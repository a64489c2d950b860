// How the gpu schedule's teams hold the rows of a contiguous tensor. A chunk of a row is one vec
// for each member, whose loads are all issued together. A row of one chunk is read only once.
//
// The host names the FORM in which neighbouring work-items come to read neighbouring memory.
#include "common/team.cl"

#define QUADS 0    // The rows are aligned, and the members take turns at four elements.
#define SINGLES 1  // The members take turns at one element.
#define STAGED 2   // The group's short rows pass through local memory as one block.
#define COLUMNS 3  // A row's elements lie `inner` apart, and neighbours hold neighbouring rows.

typedef struct {
  Team team;
  bool busy;           // An idle team reads the last row, and writes nothing.
  long start, length;  // `start` is the row's offset, or the staged block's
  OFFSET inner;
  ints own;  // each lane's place in a chunk
#if FORM == STAGED
  local scalar *stage, *own_stage;
  ints flat, staged;  // the elements that this work-item moves, in the block and on the stage
  int block;
#endif
} Row;

// Declares `row` in a kernel's outermost scope. A staged row has a spare element for each member,
// which keeps the teams on different banks.
#define JOIN_ROW(rows)                                          \
  JOIN_TEAM(rows.members);                                      \
  local scalar stage[FORM == STAGED ? (LANES + 1) * GROUP : 1]; \
  const Row row = row_of(rows, team, stage)

INLINE Row row_of(TeamRows rows, Team team, local scalar* stage) {
  Row row;
  int id = get_local_id(0), teams = GROUP >> (31 - clz(team.size));
  if (FORM == COLUMNS) {
    team.member = id >> (31 - clz(teams));
    team.row = (long)GROUP_ID * teams + (id & (teams - 1));
  }
  OFFSET index = min(team.row, rows.count - 1), inner = FORM == COLUMNS ? rows.inner : 1;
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
#define EACH_LATER_CHUNK(first)                                                  \
  for (long first = LANES * row.team.size; FORM != STAGED && first < row.length; \
       first += LANES * row.team.size)

INLINE int chunk_size(Row row, long first) {
  return min(row.length - first, (long)LANES * row.team.size);
}

// `x` in the lanes that lie within the row, and `other` beyond its end.
INLINE vec within_row(Row row, long first, vec x, scalar other) {
  return TO_MASK(row.own < chunk_size(row, first)) ? x : (vec)other;
}

// Loads past a row's end repeat its last, since a branch would make each wait for the one before.
#if FORM == QUADS
#define QUAD(T) JOIN(BITS(T), 4)
#define LOAD_QUAD(T, i) *(global const QUAD(T)*)(p + min(LANE(int, row.own, i), size - 4))
#define STORE_QUAD(T, i, part) \
  if (LANE(int, row.own, i) < size) *(global QUAD(T)*)(p + LANE(int, row.own, i)) = bits.part;
#if LANES == 4
#define LOAD_OWN(T) bits = LOAD_QUAD(T, 0)
#define STORE_OWN(T) STORE_QUAD(T, 0, s0123)
#else
#define LOAD_OWN(T) \
  bits = (WIDE(BITS(T)))(LOAD_QUAD(T, 0), LOAD_QUAD(T, 4), LOAD_QUAD(T, 8), LOAD_QUAD(T, 12))
#define STORE_OWN(T) \
  STORE_QUAD(T, 0, s0123) STORE_QUAD(T, 4, s4567) STORE_QUAD(T, 8, s89ab) STORE_QUAD(T, 12, scdef)
#endif
#else
#define OFFSETS \
  WIDE(OFFSET) at = WIDE(JOIN(convert_, OFFSET))(min(row.own, (ints)(size - 1))) * row.inner
#define LOAD_OWN(T) \
  OFFSETS;          \
  UNROLL for (int i = 0; i < LANES; ++i) LANE(BITS(T), bits, i) = p[LANE(OFFSET, at, i)]
#define STORE_OWN(T)                                                                   \
  OFFSETS;                                                                             \
  UNROLL for (int i = 0; i < LANES; ++i) {                                             \
    if (LANE(int, row.own, i) < size) p[LANE(OFFSET, at, i)] = LANE(BITS(T), bits, i); \
  }
#endif

#define DECODE(T, bits) TO_VEC(JOIN(T, _decode)(WIDE, bits))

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

#define TAKE(T, tensor, first) to_teams(row, GATHER(T, tensor + row.start, row.flat))
#define GIVE(T, tensor, first, x)                                                                  \
  SCATTER(T, tensor + row.start, row.flat, (row.block - (int)get_local_id(0) + GROUP - 1) / GROUP, \
          from_teams(row, x))
#else
// A member's share of a chunk of its row. All of a group must take and give together.
#define TAKE(T, tensor, first) DECODE(T, FETCH(T, tensor + row.start, first))
#define GIVE(T, tensor, first, x) JOIN(give_, T)(row, tensor + row.start, first, x)
#endif

// The stored bits of a member's share of a single row, such as a weight that all rows use.
#define FETCH(T, p, first) JOIN(fetch_, T)(row, p, first)

#define CHUNK_ACCESSORS(T)                                                        \
  INLINE WIDE(BITS(T)) fetch_##T(Row row, global const BITS(T) * p, long first) { \
    int size = chunk_size(row, first);                                            \
    p += first * row.inner;                                                       \
    WIDE(BITS(T)) bits;                                                           \
    LOAD_OWN(T);                                                                  \
    return bits;                                                                  \
  }                                                                               \
  INLINE void give_##T(Row row, global BITS(T) * p, long first, vec x) {          \
    if (!row.busy) return;                                                        \
    int size = chunk_size(row, first);                                            \
    p += first * row.inner;                                                       \
    WIDE(BITS(T)) bits = T##_encode(WIDE, x);                                     \
    STORE_OWN(T)                                                                  \
  }
DTYPES(CHUNK_ACCESSORS)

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
#define ROW_SUM(x) across_row(row, x, true)
#define ROW_MAX(x) across_row(row, x, false)

// The sum of a member's share of a chunk.
#define CHUNK_SUM(first, x) lane_sum(within_row(row, first, x, 0))
