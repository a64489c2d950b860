// The inverses of taking sliding windows. A work-item adds up what the windows hold of one element.
#include "common/extent.cl"
#include "common/number.cl"

// The window in which the element at `place` is this tap, or -1.
INLINE int window_of(FoldAxis axis, int place, int tap) {
  int start = place + axis.padding - tap * axis.dilation;
  uint window = max(start, 0);
  return peel(&window, axis.stride) == 0 && start >= 0 && window < axis.windows ? window : -1;
}

// `columns` is [plane, tap's row, tap's column, window's row, window's column].
ENTRY fold_image(OUT(T, image), IN(T, columns), FoldAxis down, FoldAxis across, long count) {
  uint plane = get_global_id(0);
  if (plane >= count) return;
  int x = peel(&plane, across.size), y = peel(&plane, down.size);
  scalar total = 0;
  for (int i = 0; i < down.taps; ++i) {
    int row = window_of(down, y, i);
    for (int j = 0; row >= 0 && j < across.taps; ++j) {
      int column = window_of(across, x, j);
      long tap = ((long)plane * down.taps + i) * across.taps + j;
      if (column >= 0)
        total += GET(T, columns + (tap * down.windows + row) * across.windows + column);
    }
  }
  PUT(T, image + get_global_id(0), total);
}

// The same under the cpu schedule, for a stride of 1 across. A work-item adds up one row.
ENTRY fold_rows(OUT(T, image), IN(T, columns), FoldAxis down, FoldAxis across, long count) {
  uint plane = get_global_id(0);
  if (plane >= count) return;
  int y = peel(&plane, down.size), width = across.size.size;
  image += get_global_id(0) * width;
  for (int x = 0; x < width; x += LANES) {
    vec total = 0;
    for (int i = 0; i < down.taps; ++i) {
      int row = window_of(down, y, i);
      for (int j = 0; row >= 0 && j < across.taps; ++j) {
        long tap = ((long)plane * down.taps + i) * across.taps + j;
        global const BITS(T)* p = columns + (tap * down.windows + row) * across.windows;
        int first = x + across.padding - j * across.dilation;
        if (first >= 0 && first + LANES <= across.windows) {
          total += LOAD(T, p + first);
        } else {
          ints own = first + IOTA, inside = clamp(own, (ints)0, (ints)(across.windows - 1));
          total += TO_MASK(own == inside) ? GATHER(T, p, inside) : (vec)0;
        }
      }
    }
    WRITE(T, image + x, 1, width - x, total);
  }
}

// `line` is [outer, place, inner], and `windows` is [outer, window, inner, tap].
ENTRY fold_line(OUT(T, line), IN(T, windows), FoldAxis axis, Extent inner, long count) {
  uint outer = get_global_id(0);
  if (outer >= count) return;
  int i = peel(&outer, inner);
  uint place = peel(&outer, axis.size), window = place;
  int tap = peel(&window, axis.stride);
  scalar total = 0;
  for (int w = window; w >= 0 && tap < axis.taps; --w, tap += axis.stride.size) {
    long start = (((long)outer * axis.windows + w) * inner.size + i) * axis.taps;
    if (w < axis.windows) total += GET(T, windows + start + tap);
  }
  PUT(T, line + get_global_id(0), total);
}
