// A work-group sorts TILE elements in local memory with a bitonic network, as `per_group` separate
// tiles of `width`. Places break ties, which makes it stable.
//
// The host defines:
//   TILE   the elements for one work-group
#include "sort/keys.cl"

ENTRY sort_tiles(OUT(KEY, out_keys), OUT(i32, out_places), OUT(KEY, spare_keys),
                 OUT(i32, spare_places), Spacing spacing, IN(T, rows), int length, int keep,
                 int width, Extent tiles, uint tile_count, int per_group, int descending) {
  local Key keys[TILE];
  local int places[TILE];
  int id = get_local_id(0), shift = 31 - clz(width);
  for (int i = id; i < TILE; i += GROUP) {
    uint tile = GROUP_ID * per_group + (i >> shift), row = tile;
    uint place = peel(&row, tiles) * width + (i & (width - 1));
    bool inside = tile < tile_count && place < length;
    keys[i] = inside ? key_of(GET(T, rows + (long)row * length + place), descending) : ~(Key)0;
    places[i] = inside ? place : INT_MAX;
  }
  // A merge's first step compares mirror images, so that every comparison ascends.
  int size = 2, step = 1;
  do {
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = id; i < TILE / 2 && size <= width; i += GROUP) {
      int low = 2 * i - (i & (step - 1)), high = low ^ (2 * step == size ? size - 1 : step);
      Key a = keys[low], b = keys[high];
      int p = places[low], q = places[high];
      if (a > b || (a == b && p > q))
        keys[low] = b, keys[high] = a, places[low] = q, places[high] = p;
    }
    size <<= step == 1;
    step = step == 1 ? size / 2 : step / 2;
  } while (size <= width);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = id; i < TILE; i += GROUP) {
    uint tile = GROUP_ID * per_group + (i >> shift), row = tile;
    uint rank = i & (width - 1), number = peel(&row, tiles), place = number * width + rank;
    if (tile < tile_count && place < length && rank < keep) {
      out_keys[start_of(spacing, row, number) + rank] = keys[i];
      out_places[start_of(spacing, row, number) + rank] = places[i];
    }
  }
}
