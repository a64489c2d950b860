// Non-maximum suppression of boxes in falling order of score, a stripe at a time. A work-item
// compares one box with 32 others, and one work-group settles a stripe. `dropped` has one bit for
// each box, in words of 32. A box is x1, y1, x2 and y2.
//
// The host defines:
//   STRIPE   the boxes of a stripe, a multiple of 32
#include "common/extent.cl"
#include "vision/exact.cl"

#define WORDS (STRIPE / 32)
typedef JOIN(SCALAR, 4) Corners;

// The boxes have a buffer of their own, so each is aligned.
#define BOX(i) ((global const Corners*)(boxes))[i]

INLINE bool overlap(Corners a, Corners b, real threshold) {
  real width = fmax(fmin(a.z, b.z) - fmax(a.x, b.x), 0),
       height = fmax(fmin(a.w, b.w) - fmax(a.y, b.y), 0), shared = width * height;
  if (shared == 0 && threshold >= 0) return false;
  real both = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y);
  return divided_real(shared, both - shared) > threshold;
}

// A work-item compares one box with a word of the later boxes of its own stripe. Its neighbours
// take the next boxes and the same word. `overlaps` is [words of a stripe, rows].
ENTRY find_overlaps(IN(T, boxes), long count, scalar threshold, OUT(i32, overlaps), Extent rows,
                    long words) {
  uint word = get_global_id(0), found = 0;
  int row = peel(&word, rows), first = row / STRIPE * STRIPE + 32 * word, last = count - 1;
  if (word >= words || first + 31 < row) return;
  Corners own = BOX(min(row, last));
  for (int i = 0; i < 32; ++i) {
    found |= (uint)(overlap(own, BOX(min(first + i, last)), threshold) && first + i > row) << i;
  }
  overlaps[(long)word * rows.size + row] = as_int(found);
}

// One work-group settles the stripe that starts at `first`, a word in each turn. Every work-item
// decides that word's boxes, and then drops from a later word what the kept ones overlap.
ENTRY settle_stripe(IN(i32, overlaps), long rows, long first, OUT(i32, dropped)) {
  local uint state[WORDS];
  int id = get_local_id(0), words = min((long)STRIPE, rows - first) / 32, turn = 0;
  overlaps += first, dropped += first / 32;
  for (int word = id; word < words; word += GROUP) state[word] = as_uint(dropped[word]);
  do {
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    uint gone = state[turn];
    global const int* row = overlaps + turn * rows + 32 * turn;
    EACH(i, 32) gone |= as_uint(row[i]) & ((gone >> i & 1) - 1);
    if (id == 0) dropped[turn] = as_int(gone);
    for (int word = turn + 1 + id; word < words; word += GROUP) {
      uint more = 0;
      row = overlaps + word * rows + 32 * turn;
      EACH(i, 32) more |= as_uint(row[i]) & ((gone >> i & 1) - 1);
      state[word] |= more;
    }
  } while (++turn < words);
}

// A work-item compares one box after the stripe with the kept boxes of one of the stripe's words.
// Its neighbours take the next boxes and the same word.
ENTRY drop_later(IN(T, boxes), scalar threshold, long first, Extent later, OUT(i32, dropped)) {
  uint word = get_global_id(0);
  int row = first + STRIPE + peel(&word, later);
  if (word >= WORDS) return;
  word += first / 32;
  Corners own = BOX(row);
  bool hit = false;
  for (uint kept = ~as_uint(dropped[word]); kept; kept &= kept - 1) {
    hit |= overlap(BOX(32 * word + 31 - clz(kept & -kept)), own, threshold);
  }
  if (hit) atomic_or(dropped + row / 32, as_int(1u << row % 32));
}

// A work-item turns one box's bit into a flag.
ENTRY list_kept(IN(i32, dropped), long count, OUT(b8, kept)) {
  long i = get_global_id(0);
  if (i < count) kept[i] = !(dropped[(i >> 5)] >> (i & 31) & 1);
}
