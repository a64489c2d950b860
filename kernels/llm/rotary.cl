// Rotary position embedding. A row is one head of one token, the query's heads first. So many
// work-items as there are `members` share a row's vectors of pairs, and each takes `per_item` rows.
//
// The host defines:
//   INDEX, CACHE   the dtypes of the positions, and of the cosines and sines
//   NEOX           whether a head's two halves pair, or else neighbours
#include "common/extent.cl"
#include "common/faults.cl"

enum { STEP = NEOX ? 1 : 2 };  // from one pair to the next

ENTRY rotary(OUT(T, new_query), OUT(T, new_key), IN(T, query), IN(T, key), IN(INDEX, positions),
             IN(CACHE, cache), long query_token, long query_head, long key_token, long key_head,
             long cache_rows, int query_heads, Extent heads, Extent members, int head_size,
             int pairs, uint rows, int per_item, OUT(i64, fault)) {
  uint item = get_global_id(0);
  int first = peel(&item, members) * LANES, stride = members.size * LANES,
      partner = NEOX ? pairs : 1;
  for (uint row = item * per_item; row < min((item + 1) * per_item, rows); ++row) {
    uint token = row;
    long head = peel(&token, heads), position = positions[token];
    if (!in_range(position, cache_rows, position, fault)) continue;
    bool is_key = head >= query_heads;
    global const BITS(T)* in = is_key ? key + token * key_token + (head - query_heads) * key_head
                                      : query + token * query_token + head * query_head;
    global BITS(T)* out = is_key ? new_key + (row - (token + 1L) * query_heads) * head_size
                                 : new_query + ((long)token * query_heads + head) * head_size;
    global const BITS(CACHE)* angles = cache + position * 2 * pairs;
    for (int i = first; i < pairs; i += stride) {
      vec cosine = READ(CACHE, angles + i, 1, pairs - i),
          sine = READ(CACHE, angles + pairs + i, 1, pairs - i);
      vec a = READ(T, in + i * STEP, STEP, pairs - i),
          b = READ(T, in + i * STEP + partner, STEP, pairs - i);
      WRITE(T, out + i * STEP, STEP, pairs - i, a * cosine - b * sine);
      WRITE(T, out + i * STEP + partner, STEP, pairs - i, b * cosine + a * sine);
    }
    for (int i = 2 * pairs + first; i < head_size; i += stride) {
      WRITE(T, out + i, 1, head_size - i, READ(T, in + i, 1, head_size - i));
    }
  }
}
