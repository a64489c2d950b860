// Scans runs of contiguous [outer, length, inner] tensors. A work-item walks one run alone, or with
// TEAMS a power of two of neighbours do, four elements each at a time.
#include "common/extent.cl"
#include "common/math.cl"

#if defined(KIND_MAX) || defined(KIND_MIN)
#define INDEXED
#endif

typedef struct {
  scalar value;
#ifdef INDEXED
  mask index;  // negative for no element
#endif
} Item;

INLINE Item identity(void) {
#if defined(INDEXED)
  Item none = {0, -1};
#elif defined(KIND_LOG_SUM_EXP)
  Item none = {from_real(-INFINITY)};
#elif defined(KIND_PRODUCT)
  Item none = {from_real(1)};
#else
  Item none = {from_real(0)};
#endif
  return none;
}

INLINE Item combine(Item a, Item b) {
#if defined(KIND_SUM)
  a.value += b.value;
#elif defined(KIND_PRODUCT)
  a.value = times(a.value, b.value);
#elif defined(KIND_LOG_SUM_EXP)
  a.value = log_add_exp(a.value, b.value);
#else
#ifdef KIND_MAX
  bool beats = b.value >= a.value;
#else
  bool beats = b.value <= a.value;
#endif
  if (a.index < 0 || (b.index >= 0 && (beats || b.value != b.value))) a = b;
#endif
  return a;
}

#ifdef INDEXED
#define FETCH(TYPE, name, at, place)                                            \
  (Item) {                                                                      \
    GET(TYPE, name + (at)),                                                     \
        name##_indices ? name##_indices[name##_indices_offset + (at)] : (place) \
  }
#define DELIVER(at, item) \
  PUT(RESULT, out + (at), (item).value), out_indices[out_indices_offset + (at)] = (item).index
#else
#define FETCH(TYPE, name, at, place) \
  (Item) { GET(TYPE, name + (at)) }
#define DELIVER(at, item) PUT(RESULT, out + (at), (item).value)
#endif

// `totals` holds the scanned totals of the runs. With `only_totals`, `out` gets each run's own.
ENTRY scan(OUT(RESULT, out), OUT(i64, out_indices), IN(T, in), IN(i64, in_indices),
           IN(MATH, totals), IN(i64, totals_indices), long length, long run, Extent inner,
           Extent runs, uint teams, int team, int only_totals) {
  OPEN(out), OPEN(in), OPEN(totals);
  uint own = get_global_id(0) >> (31 - clz(team)), outer = own;
  long at = peel(&outer, inner), begin = peel(&outer, runs) * run;
  long end = own < teams ? min(begin + run, length) : 0;
  at += outer * length * inner.size;
  Item before = identity();
  if (begin > 0 && begin < end && !only_totals) before = FETCH(MATH, totals, own - inner.size, 0);
#if TEAMS
  local Item shared[2][GROUP];
  int id = get_local_id(0), member = id & (team - 1), side = 0;
  long first = begin + 4 * member, stop = first + run;
  do {
    Item items[4], sum = identity();
    UNROLL for (int i = 0; i < 4; ++i) {
      if (first + i < end) sum = combine(sum, FETCH(T, in, at + first + i, first + i));
      items[i] = sum;
    }
    int step = 1;
    do {
      shared[side ^= 1][id] = sum;
      barrier(CLK_LOCAL_MEM_FENCE);
      if (member >= step && step < team) sum = combine(shared[side][id - step], sum);
    } while ((step *= 2) <= team);
    Item start = member ? combine(before, shared[side][id - 1]) : before;
    before = combine(before, shared[side][id - member + team - 1]);
    UNROLL for (int i = 0; i < 4; ++i) {
      items[i] = combine(start, items[i]);
      if (first + i < end && !only_totals) DELIVER(at + first + i, items[i]);
    }
  } while ((first += 4 * team) < stop);
  if (member) return;
#else
  // In short stretches, so that rounding errors grow slowly.
  for (long first = begin; first < end; first += 256) {
    Item sum = identity();
    for (long i = first; i < min(first + 256, end); ++i) {
      sum = combine(sum, FETCH(T, in, at + i * inner.size, i));
      Item whole = combine(before, sum);
      if (!only_totals) DELIVER(at + i * inner.size, whole);
    }
    before = combine(before, sum);
  }
#endif
  if (only_totals && own < teams) DELIVER(own, before);
}
