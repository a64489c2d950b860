// Appends new keys and values, [batch, tokens, heads, width], to a cache of [pages, tokens, heads,
// width]. A work-item moves one element of each. Without `pages`, a sequence's page is its number.
//
// The host defines:
//   COUNT, PAGE   the dtypes of `counts` and of `pages`
#include "common/extent.cl"
#include "common/faults.cl"

INLINE long element_at(Strides strides, long batch, uint token, uint head, uint d) {
  return batch * strides.batch + token * strides.token + head * strides.head + d;
}

ENTRY append_to_cache(OUT(T, key_cache), Strides key_cache_strides, OUT(T, value_cache),
                      Strides value_cache_strides, IN(T, keys), Strides key_strides, IN(T, values),
                      Strides value_strides, IN(COUNT, counts), IN(PAGE, pages), int most_pages,
                      int all_pages, Extent page, Extent tokens, Extent heads, Extent width,
                      int items, long message, OUT(i64, fault)) {
  uint batch = get_global_id(0);
  if (batch >= items) return;
  uint d = peel(&batch, width), head = peel(&batch, heads), token = peel(&batch, tokens);
  long count = counts[batch], found = -1;
  // Libraries pad a batch with sequences that end up empty.
  if (count + tokens.size == 0) return;
  uint entry = count + token, row = 0;
  if (0 <= count && count + tokens.size <= (long)most_pages * page.size) {
    row = peel(&entry, page);
    found = pages ? pages[(long)batch * most_pages + entry] : (long)batch;
  }
  if (found < 0 || found >= all_pages) {
    report(0, message, fault);
    return;
  }
  key_cache[element_at(key_cache_strides, found, row, head, d)] =
      keys[element_at(key_strides, batch, token, head, d)];
  value_cache[element_at(value_cache_strides, found, row, head, d)] =
      values[element_at(value_strides, batch, token, head, d)];
}
