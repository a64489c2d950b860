// Merges sorted stretches, and turns the last of them into results. Work-items share nothing.
#include "sort/keys.cl"

// A work-item writes one run of the merge of two neighbours. A binary search finds how many of the
// elements before its run come from the first.
ENTRY merge(OUT(KEY, out_keys), OUT(i32, out_places), Spacing merged, OUT(KEY, in_keys),
            OUT(i32, in_places), Spacing spacing, int length, int keep, int width, int run,
            Extent runs, Extent pairs, uint items) {
  uint row = get_global_id(0);
  if (row >= items) return;
  int begin = peel(&row, runs) * run, pair = peel(&row, pairs), start = pair * 2 * width;
  long target = start_of(merged, row, pair), source = start_of(spacing, row, 2 * pair);
  out_keys += target, out_places += target;
  in_keys += source, in_places += source;
  int left = min(min(width, keep), length - start);
  int right = clamp(length - start - width, 0, min(width, keep));
  int end = min((long)begin + run, (long)min(keep, left + right));
  if (begin >= end) return;
  int i = max(begin - right, 0);
  for (int most = min(begin, left); i < most;) {
    int middle = i + (most - i) / 2;
    if (in_keys[middle] <= in_keys[spacing.stretch + (begin - 1 - middle)]) {
      i = middle + 1;
    } else {
      most = middle;
    }
  }
  for (int n = begin; n < end; ++n) {
    int j = n - i;
    bool first = j >= right || (i < left && in_keys[i] <= in_keys[spacing.stretch + j]);
    int from = first ? i : spacing.stretch + j;
    out_keys[n] = in_keys[from], out_places[n] = in_places[from];
    i += first;
  }
}

// A work-item moves one element to its rank among four neighbours, which it searches all at once.
// That is more work than two passes of `merge`, but wide, and one launch.
ENTRY merge_four(OUT(KEY, out_keys), OUT(i32, out_places), Spacing merged, OUT(KEY, in_keys),
                 OUT(i32, in_places), Spacing spacing, int length, int keep, int width, Extent held,
                 Extent stretches, uint items) {
  uint row = get_global_id(0);
  if (row >= items) return;
  int rank = peel(&row, held), number = peel(&row, stretches), own = number % 4;
  if (rank >= length - number * width) return;
  long target = start_of(merged, row, number / 4), source = start_of(spacing, row, number - own);
  out_keys += target, out_places += target;
  in_keys += source, in_places += source;
  int at = own * spacing.stretch + rank, counts[4], before[4];
  Key key = in_keys[at];
  EACH(i, 4) {
    counts[i] =
        i == own ? 0 : clamp(length - (long)(number - own + i) * width, 0L, (long)held.size);
    before[i] = 0;
  }
  for (int step = 1 << (31 - clz(held.size)); step; step /= 2) {
    EACH(i, 4) {
      bool inside = before[i] + step <= counts[i];
      Key other = in_keys[inside ? i * spacing.stretch + before[i] + step - 1 : at];
      before[i] += inside && (other < key || (other == key && i < own)) ? step : 0;
    }
  }
  EACH(i, 4) rank += before[i];
  if (rank < keep) out_keys[rank] = key, out_places[rank] = in_places[at];
}

// A work-item writes one value and its index.
ENTRY deliver(OUT(T, values), OUT(i64, indices), IN(T, rows), IN(i32, places), int pitch,
              int length, Extent keep, uint items) {
  uint item = get_global_id(0), row = item;
  if (item >= items) return;
  uint rank = peel(&row, keep);
  int place = places[(long)row * pitch + rank];
  values[item] = rows[(long)row * length + place];
  indices[item] = place;
}
