// A work-item sorts `per_group` tiles: by insertion if it keeps few, and else by radix.
#include "sort/keys.cl"

ENTRY sort_tiles(OUT(KEY, out_keys), OUT(i32, out_places), OUT(KEY, spare_keys),
                 OUT(i32, spare_places), Spacing spacing, IN(T, rows), int length, int keep,
                 int width, Extent tiles, uint tile_count, int per_group, int descending) {
  uint first_tile = get_global_id(0) * per_group;
  for (uint tile = first_tile; tile < min(first_tile + per_group, tile_count); ++tile) {
    uint row = tile;
    int number = peel(&row, tiles), begin = number * width, count = min(width, length - begin);
    long at = (long)row * length + begin, start = start_of(spacing, row, number);
    global Key *keys = out_keys + start, *other_keys = spare_keys + start;
    global int *places = out_places + start, *other_places = spare_places + start;
    if (min(keep, count) <= MOST_INSERTED) {
      for (int i = 0; i < count; ++i) {
        Key key = key_of(GET(T, rows + at + i), descending);
        if (i >= keep && key >= keys[keep - 1]) continue;
        int j = min(i, keep - 1);
        for (; j > 0 && keys[j - 1] > key; --j) keys[j] = keys[j - 1], places[j] = places[j - 1];
        keys[j] = key, places[j] = begin + i;
      }
      continue;
    }
    Key differing = 0;
    for (int i = 0; i < count; ++i) {
      keys[i] = key_of(GET(T, rows + at + i), descending), places[i] = begin + i;
      differing |= keys[i] ^ keys[0];
    }
    for (int shift = 0; shift < SCALAR_BITS; shift += 8) {
      if (!(differing >> shift & 255)) continue;
      int starts[257];
      for (int digit = 0; digit <= 256; ++digit) starts[digit] = 0;
      for (int i = 0; i < count; ++i) ++starts[(keys[i] >> shift & 255) + 1];
      for (int digit = 1; digit < 256; ++digit) starts[digit] += starts[digit - 1];
      for (int i = 0; i < count; ++i) {
        int to = starts[keys[i] >> shift & 255]++;
        other_keys[to] = keys[i], other_places[to] = places[i];
      }
      global Key* old_keys = keys;
      global int* old_places = places;
      keys = other_keys, places = other_places, other_keys = old_keys, other_places = old_places;
    }
    if (keys == out_keys + start) continue;
    for (int i = 0; i < min(keep, count); ++i) other_keys[i] = keys[i], other_places[i] = places[i];
  }
}
