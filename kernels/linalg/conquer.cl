// Eigenvalues and vectors of symmetric tridiagonal matrices, by Cuppen's method with Gu and
// Eisenstat's vectors. The rows are shared evenly among a power of two of leaves, which have one
// row or none. Each level joins pairs of blocks, in `merges` merges. In the basis of its halves'
// eigenvectors, a merge's matrix is diag(poles) + z z^T.
//
// A block's vectors are a matrix with a row for each of its leaves, and `narrow` columns. A
// work-item takes one merge, or one of its poles or roots.
//
// The host defines:
//   FIELDS   the rows of `numbers` and of `places` for one matrix
#include "common/extent.cl"
#include "linalg/matrix.cl"

// One merge's part of each field of `numbers` and `places`: `size` rows from `start` on. The poles
// that remain come first, and the deflated ones, which are eigenvalues already, last. A root is its
// `offset` from the pole at its `origin`. `source` is a pole's column among those of both halves.
typedef struct {
  global scalar *pole, *weight, *offset, *exact_weight, *cosine, *sine, *root;
  global int *source, *origin, *rank, *dropped, *carried, *remaining, *rotated;
  int start, size;
} Merge;

INLINE int start_of(long block, int blocks, int n) { return block * n / blocks; }
INLINE int block_of(long row, int blocks, int n) { return ((row + 1) * blocks - 1) / n; }

INLINE Merge merge_of(global scalar* numbers, global int* places, long batch, int number,
                      int merges, int n) {
  Merge m;
  m.start = start_of(number, merges, n), m.size = start_of(number + 1, merges, n) - m.start;
  numbers += batch * FIELDS * n + m.start, places += batch * FIELDS * n + m.start;
  m.pole = numbers, m.weight = numbers + n, m.offset = numbers + 2 * n, m.root = numbers + 3 * n;
  m.exact_weight = numbers + 4 * n, m.cosine = numbers + 5 * n, m.sine = numbers + 6 * n;
  m.source = places, m.origin = places + n, m.rank = places + 2 * n, m.dropped = places + 3 * n;
  m.carried = places + 4 * n, m.remaining = places + 5 * n, m.rotated = places + 6 * n;
  return m;
}

// A work-item sorts one merge's poles. It sets aside those whose weight is negligible, or can be
// rotated onto a neighbour that is nearly equal.
ENTRY deflate(OUT(T, numbers), OUT(i32, places), OUT(T, values), Extent each, uint items, int n,
              int merges, int narrow, IN(T, bands), IN(T, q), int slots) {
  uint batch = get_global_id(0);
  if (batch >= items) return;
  int merge = peel(&batch, each);
  Merge m = merge_of(numbers, places, batch, merge, merges, n);
  int start = m.start, size = m.size;
  values += (long)batch * n + start;
  bands += (long)batch * 2 * n + start;
  int cut = start_of(2 * merge + 1, 2 * merges, n) - start;
  for (int i = 0; slots == 1 && i < size; ++i)
    values[i] = bands[i] - fabs(bands[n + i]) - (start + i ? fabs(bands[n + i - 1]) : 0);
  scalar link = cut > 0 && cut < size ? bands[n + cut - 1] : 0, root = sqrt(fabs(link));
  // The last row of the first half, and the first row of the second.
  q += (long)batch * 2 * merges * slots * narrow;
  global const scalar *last = q + (long)block_of(start + max(cut - 1, 0), 2 * merges * slots, n) *
                                      narrow,
                      *first = q + (long)block_of(start + cut, 2 * merges * slots, n) * narrow;
  scalar scale = fmax(2 * fabs(link), EPSILON);
  for (int i = 0; i < size; ++i) scale = fmax(scale, fabs(values[i]));
  scalar tolerance = 2 * EPSILON * scale;

  int remaining = 0, end = size, rotated = 0;
  for (int i = 0, j = cut; i < cut || j < size;) {
    bool left = j == size || (i < cut && values[i] <= values[j]);
    int source = left ? i : narrow + j - cut, before = max(remaining - 1, 0);
    scalar z = left ? root * last[i] : copysign(root, link) * first[j - cut];
    scalar pole = values[left ? i++ : j++];
    if (!(fabs(z) * root > tolerance)) {
      --end, m.pole[end] = pole, m.source[end] = source;
      continue;
    }
    if (remaining) {
      scalar other = m.pole[before], gap = pole - other, w = m.weight[before];
      scalar length = sqrt(z * z + w * w), cosine = z / length, sine = -w / length;
      if (fabs(gap * cosine * sine) <= tolerance) {
        m.cosine[rotated] = cosine, m.sine[rotated] = sine;
        m.dropped[rotated] = m.source[before], m.carried[rotated] = source;
        --end, m.source[end] = m.source[before];
        m.pole[end] = other + gap * sine * sine;
        pole = fmax(pole - gap * sine * sine, other), z = length;
        ++rotated, --remaining;
      }
    }
    m.pole[remaining] = pole, m.weight[remaining] = z;
    m.source[remaining++] = source;
  }
  *m.remaining = remaining, *m.rotated = rotated;
}

#if SCALAR_BITS == 64
typedef long Bits;
INLINE Bits bits_of(scalar x) { return as_long(x); }
#else
typedef int Bits;
INLINE Bits bits_of(scalar x) { return as_int(x); }
#endif

// 1 + the sum of z^2 / (pole - x), where x is `offset` from `origin`. It rises between poles.
INLINE scalar secular(Merge m, int count, scalar origin, scalar offset) {
  vec total = 0;
  int i = 0;
  for (; i + LANES <= count; i += LANES) {
    vec z = LOAD(T, m.weight + i);
    total += z * z / (LOAD(T, m.pole + i) - origin - offset);
  }
  scalar sum = lane_sum(total);
  COLD_LOOP for (; i < count; ++i) {
    sum += m.weight[i] * m.weight[i] / (m.pole[i] - origin - offset);
  }
  return 1 + sum;
}

// A work-item finds the root above one pole, as an offset from the nearer pole. Bisecting the
// offset's bits gives all its digits in a fixed number of steps, however small it is.
ENTRY find_roots(OUT(T, numbers), OUT(i32, places), OUT(T, values), Extent each, uint items, int n,
                 int merges, int narrow) {
  uint batch = get_global_id(0);
  if (batch >= items) return;
  int row = peel(&batch, each), merge = block_of(row, merges, n);
  Merge m = merge_of(numbers, places, batch, merge, merges, n);
  int own = row - m.start, remaining = *m.remaining;
  if (own >= remaining) {
    m.root[own] = m.pole[own];
    return;
  }
  int origin = own;
  scalar reach = 0;
  if (own + 1 < remaining) {
    reach = (m.pole[own + 1] - m.pole[own]) / 2;
    origin += secular(m, remaining, m.pole[own], reach) < 0;
  } else {
    for (int i = 0; i < remaining; ++i) reach += 2 * m.weight[i] * m.weight[i];
  }
  scalar side = origin == own ? 1 : -1, pole = m.pole[origin];
  Bits low = bits_of(SMALLEST_NORMAL), high = bits_of(fabs(reach));
  while (high - low > 1) {
    Bits middle = low + (high - low) / 2;
    bool further = side * secular(m, remaining, pole, side * JOIN(as_, SCALAR)(middle)) < 0;
    low = further ? middle : low, high = further ? high : middle;
  }
  scalar offset = side * JOIN(as_, SCALAR)(high);
  m.origin[own] = origin, m.offset[own] = offset, m.root[own] = pole + offset;
}

// A work-item ranks one eigenvalue. It also finds the weight that its pole would need for the roots
// to be exact, which makes the vectors orthogonal however close the roots are.
ENTRY weigh_poles(OUT(T, numbers), OUT(i32, places), OUT(T, values), Extent each, uint items, int n,
                  int merges, int narrow) {
  uint batch = get_global_id(0);
  if (batch >= items) return;
  int row = peel(&batch, each), merge = block_of(row, merges, n);
  Merge m = merge_of(numbers, places, batch, merge, merges, n);
  int own = row - m.start, remaining = *m.remaining;
  int rank = 0;
  scalar value = m.root[own];
  for (int i = 0; i < m.size; ++i) {
    scalar other = m.root[i];
    // NaNs come last, so that the ranks differ whatever the input.
    rank += (other < value) | (isnan(value) & !isnan(other)) |
            ((i < own) & ((other == value) | (isnan(value) & isnan(other))));
  }
  m.rank[own] = rank, values[(long)batch * n + m.start + rank] = value;
  if (own >= remaining) return;
  scalar square = 1;
  for (int i = 0; i < remaining; ++i) {
    scalar gap =
        m.pole[own] - m.pole[m.origin[i]] - m.offset[i];  // to root i, without cancellation
    square *= gap / (i == own ? 1 : m.pole[own] - m.pole[i]);
  }
  m.exact_weight[own] = copysign(sqrt(fabs(square)), m.weight[own]);
}

// Element i of a root's vector. No gap is below the offset, so the ratio keeps its square in range.
INLINE scalar unscaled(Merge m, int i, scalar pole, scalar offset) {
  return m.exact_weight[i] * (offset / (m.pole[i] - pole - offset));
}

// A work-item writes one eigenvector, in the basis of the halves', into a column of zeros.
ENTRY make_vectors(OUT(T, numbers), OUT(i32, places), OUT(T, values), Extent each, uint items,
                   int n, int merges, int narrow, OUT(T, mixing), int wide) {
  uint batch = get_global_id(0);
  if (batch >= items) return;
  int row = peel(&batch, each), merge = block_of(row, merges, n);
  Merge m = merge_of(numbers, places, batch, merge, merges, n);
  int own = row - m.start, remaining = *m.remaining;
  mixing += ((long)batch * merges + merge) * 2 * narrow * wide + m.rank[own];
  if (own >= remaining) {
    mixing[(long)m.source[own] * wide] = 1;
  } else {
    scalar offset = m.offset[own], pole = m.pole[m.origin[own]], squares = 0;
    for (int i = 0; i < remaining; ++i)
      squares += unscaled(m, i, pole, offset) * unscaled(m, i, pole, offset);
    scalar shrink = 1 / sqrt(squares);
    for (int i = 0; i < remaining; ++i)
      mixing[(long)m.source[i] * wide] = unscaled(m, i, pole, offset) * shrink;
  }
  for (int i = *m.rotated - 1; i >= 0; --i) {
    scalar dropped = mixing[(long)m.dropped[i] * wide], carried = mixing[(long)m.carried[i] * wide];
    mixing[(long)m.dropped[i] * wide] = m.cosine[i] * dropped - m.sine[i] * carried;
    mixing[(long)m.carried[i] * wide] = m.sine[i] * dropped + m.cosine[i] * carried;
  }
}
