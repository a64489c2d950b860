// Scans runs of contiguous [outer, length, inner] tensors. A work-item walks one run alone, or with
// TEAMS a power of two of neighbours do, four elements each at a time.
//
// The host defines:
//   KIND_SUM, KIND_PRODUCT, KIND_LOG_SUM_EXP, KIND_MAX, KIND_MIN   one, for the operation
//   RESULT   the output's dtype
//   TEAMS    whether neighbours share a run, which must then be contiguous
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

// With no `indices`, an element's index is its place in its line.
INLINE Item item_of(scalar value, global const long* indices, long at, long place) {
  Item item;
  item.value = value;
#ifdef INDEXED
  item.index = indices ? indices[at] : place;
#endif
  return item;
}

INLINE void deliver(global BITS(RESULT) * out, global long* indices, long at, Item item) {
  PUT(RESULT, out + at, item.value);
#ifdef INDEXED
  indices[at] = item.index;
#endif
}

// Element i of a line is at `start + i * stride`, and a work-item's run ends before `end`.
typedef struct {
  long start, stride, end;
} Line;

// A work-item loads AHEAD elements of its line before it waits for them. Those past the end repeat
// the last. On a GPU, plain numbers move as one vector if the lines have aligned `quads`.
enum { AHEAD = CPU_SCHEDULE ? 1 : 4 };
#if !CPU_SCHEDULE && !defined(INDEXED) && !COMPLEX
#define IN_QUADS
typedef JOIN(BITS(T), 4) Quad;
typedef JOIN(BITS(RESULT), 4) ResultQuad;
INLINE scalar decoded(BITS(T) bits) { return JOIN(T, _decode)(ONE, bits); }
INLINE BITS(RESULT) encoded(scalar x) { return JOIN(RESULT, _encode)(ONE, x); }
#endif

INLINE void fetch_ahead(Item items[AHEAD], global const BITS(T) * in, global const long* indices,
                        Line line, long first, bool quads) {
#ifdef IN_QUADS
  in += line.start + first * line.stride;
  int last = line.end - 1 - first;
  Quad bits;
  if (quads && last >= 3) {
    bits = *(global const Quad*)in;
  } else {
    bits = (Quad)(in[min(0, last) * line.stride], in[min(1, last) * line.stride],
                  in[min(2, last) * line.stride], in[min(3, last) * line.stride]);
  }
  items[0].value = decoded(bits.s0), items[1].value = decoded(bits.s1);
  items[2].value = decoded(bits.s2), items[3].value = decoded(bits.s3);
#else
  EACH(k, AHEAD) {
    long at = line.start + (k ? min(first + k, line.end - 1) : first) * line.stride;
    items[k] = item_of(GET(T, in + at), indices, at, first + k);
  }
#endif
}

INLINE void deliver_ahead(const Item items[AHEAD], global BITS(RESULT) * out, global long* indices,
                          Line line, long first, bool quads) {
#ifdef IN_QUADS
  if (quads && first + 4 <= line.end) {
    *(global ResultQuad*)(out + line.start + first) =
        (ResultQuad)(encoded(items[0].value), encoded(items[1].value), encoded(items[2].value),
                     encoded(items[3].value));
    return;
  }
#endif
  EACH(k, AHEAD) {
    if (!k || first + k < line.end)
      deliver(out, indices, line.start + (first + k) * line.stride, items[k]);
  }
}

// `totals` holds the scanned totals of the runs. With `only_totals`, `out` gets each run's own.
ENTRY scan(OUT(RESULT, out), OUT(i64, out_indices), IN(T, in), IN(i64, in_indices),
           IN(MATH, totals), IN(i64, totals_indices), long length, long run, Extent inner,
           Extent runs, uint teams, int team, int only_totals, int quads) {
  uint own = get_global_id(0) >> (31 - clz(team)), outer = own;
  long at = peel(&outer, inner), begin = peel(&outer, runs) * run;
  long end = own < teams ? min(begin + run, length) : 0;
  Line line = {at + outer * length * inner.size, TEAMS ? 1 : inner.size, end};
  Item before = identity();
  if (begin > 0 && begin < end && !only_totals)
    before = item_of(GET(MATH, totals + (own - inner.size)), totals_indices, own - inner.size, 0);
#if TEAMS
  local Item shared[2][GROUP];
  int id = get_local_id(0), member = id & (team - 1), side = 0;
  long first = begin + 4 * member, stop = first + run;
  do {
    Item items[4], sum = identity();
    if (first < end) fetch_ahead(items, in, in_indices, line, first, quads);
    UNROLL for (int i = 0; i < 4; ++i) {
      if (first + i < end) sum = combine(sum, items[i]);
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
    UNROLL for (int i = 0; i < 4; ++i) items[i] = combine(start, items[i]);
    if (first < end && !only_totals) deliver_ahead(items, out, out_indices, line, first, quads);
  } while ((first += 4 * team) < stop);
  if (member) return;
#else
  // In short stretches, so that rounding errors grow slowly.
  for (long first = begin; first < end; first += 256) {
    Item sum = identity();
    for (long i = first; i < min(first + 256, end); i += AHEAD) {
      Item items[AHEAD];
      fetch_ahead(items, in, in_indices, line, i, quads);
      UNROLL for (int k = 0; k < AHEAD; ++k) {
        if (!k || i + k < end) sum = combine(sum, items[k]);
        items[k] = combine(before, sum);
      }
      if (!only_totals) deliver_ahead(items, out, out_indices, line, i, quads);
    }
    before = combine(before, sum);
  }
#endif
  if (only_totals && own < teams) deliver(out, out_indices, own, before);
}
