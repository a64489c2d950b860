// Eigenvalues and vectors of symmetric tridiagonal matrices, by Cuppen's method with Gu and
// Eisenstat's vectors. The rows are shared evenly among a power of two of leaves, which have one
// row or none. Each level joins pairs of blocks, in `merges` merges. In the basis of its halves'
// eigenvectors, a merge's matrix is diag(poles) + z z^T.
//
// A block's vectors are a matrix with a row for each of its leaves, and `narrow` columns.
#include "common/extent.cl"
#include "linalg/matrix.cl"

#define PARAMETERS                                                                               \
  OUT(T, numbers), OUT(i32, places), OUT(T, values), Extent each, uint items, int n, int merges, \
      int narrow

// The fields of `numbers` and `places`, of which a merge has its own rows' part. The poles that
// remain come first, and the deflated ones, which are eigenvalues already, last. A root is its
// OFFSET from the pole at its ORIGIN. SOURCE is a pole's column among those of both halves.
enum { POLE, WEIGHT, OFFSET, EXACT_WEIGHT, COSINE, SINE, ROOT, FIELDS };
enum { SOURCE, ORIGIN, RANK, DROPPED, CARRIED, REMAINING, ROTATED };
#define NUMBER(field, i) numbers[(field) * n + (i)]
#define PLACE(field, i) places[(field) * n + (i)]

INLINE int start_of(long block, int blocks, int n) { return block * n / blocks; }
INLINE int block_of(long row, int blocks, int n) { return ((row + 1) * blocks - 1) / n; }

// Declares the `batch`, the `merge` and its `start` and `size`, and moves the pointers there.
#define OPEN_MERGE(merge_of_own)                                                         \
  uint batch = get_global_id(0);                                                         \
  if (batch >= items) return;                                                            \
  int own = peel(&batch, each), merge = merge_of_own;                                    \
  int start = start_of(merge, merges, n), size = start_of(merge + 1, merges, n) - start; \
  numbers += numbers_offset + (long)batch * FIELDS * n + start;                          \
  places += places_offset + (long)batch * FIELDS * n + start;                            \
  values += values_offset + (long)batch * n + start

// For a work-item that takes one pole or root, `own`.
#define OPEN_ROW                        \
  OPEN_MERGE(block_of(own, merges, n)); \
  own -= start;                         \
  int remaining = PLACE(REMAINING, 0)

// A pole less a root, without cancellation.
#define GAP(pole, root) \
  (NUMBER(POLE, pole) - NUMBER(POLE, PLACE(ORIGIN, root)) - NUMBER(OFFSET, root))

#ifdef KERNEL_deflate
// A work-item sorts one merge's poles. It sets aside those whose weight is negligible, or can be
// rotated onto a neighbour that is nearly equal.
ENTRY deflate(PARAMETERS, IN(T, bands), IN(T, q), int slots) {
  OPEN_MERGE(own);
  bands += bands_offset + (long)batch * 2 * n + start;
  int cut = start_of(2 * merge + 1, 2 * merges, n) - start;
  for (int i = 0; slots == 1 && i < size; ++i)
    values[i] = bands[i] - fabs(bands[n + i]) - (start + i ? fabs(bands[n + i - 1]) : 0);
  scalar link = cut > 0 && cut < size ? bands[n + cut - 1] : 0, root = sqrt(fabs(link));
  // The last row of the first half, and the first row of the second.
  q += q_offset + (long)batch * 2 * merges * slots * narrow;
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
      --end, NUMBER(POLE, end) = pole, PLACE(SOURCE, end) = source;
      continue;
    }
    if (remaining) {
      scalar other = NUMBER(POLE, before), gap = pole - other, w = NUMBER(WEIGHT, before);
      scalar length = sqrt(z * z + w * w), cosine = z / length, sine = -w / length;
      if (fabs(gap * cosine * sine) <= tolerance) {
        NUMBER(COSINE, rotated) = cosine, NUMBER(SINE, rotated) = sine;
        PLACE(DROPPED, rotated) = PLACE(SOURCE, before), PLACE(CARRIED, rotated) = source;
        --end, PLACE(SOURCE, end) = PLACE(SOURCE, before);
        NUMBER(POLE, end) = other + gap * sine * sine;
        pole = fmax(pole - gap * sine * sine, other), z = length;
        ++rotated, --remaining;
      }
    }
    NUMBER(POLE, remaining) = pole, NUMBER(WEIGHT, remaining) = z;
    PLACE(SOURCE, remaining++) = source;
  }
  PLACE(REMAINING, 0) = remaining, PLACE(ROTATED, 0) = rotated;
}
#endif

#ifdef KERNEL_find_roots
#if SCALAR_BITS == 64
typedef long Bits;
#define AS_BITS as_long
#else
typedef int Bits;
#define AS_BITS as_int
#endif

// 1 + the sum of z^2 / (pole - x), where x is `offset` from `origin`. It rises between poles.
INLINE scalar secular(global const scalar* numbers, int n, int count, scalar origin,
                      scalar offset) {
  vec total = 0;
  int i = 0;
  for (; i + LANES <= count; i += LANES) {
    vec z = LOAD(T, &NUMBER(WEIGHT, i));
    total += z * z / (LOAD(T, &NUMBER(POLE, i)) - origin - offset);
  }
  scalar sum = lane_sum(total);
  COLD_LOOP for (; i < count; ++i) {
    sum += NUMBER(WEIGHT, i) * NUMBER(WEIGHT, i) / (NUMBER(POLE, i) - origin - offset);
  }
  return 1 + sum;
}

// A work-item finds the root above one pole, as an offset from the nearer pole. Bisecting the
// offset's bits gives all its digits in a fixed number of steps, however small it is.
ENTRY find_roots(PARAMETERS) {
  OPEN_ROW;
  if (own >= remaining) {
    NUMBER(ROOT, own) = NUMBER(POLE, own);
    return;
  }
  int origin = own;
  scalar reach = 0;
  if (own + 1 < remaining) {
    reach = (NUMBER(POLE, own + 1) - NUMBER(POLE, own)) / 2;
    origin += secular(numbers, n, remaining, NUMBER(POLE, own), reach) < 0;
  } else {
    for (int i = 0; i < remaining; ++i) reach += 2 * NUMBER(WEIGHT, i) * NUMBER(WEIGHT, i);
  }
  scalar side = origin == own ? 1 : -1, pole = NUMBER(POLE, origin);
  Bits low = AS_BITS((scalar)SMALLEST_NORMAL), high = AS_BITS(fabs(reach));
  while (high - low > 1) {
    Bits middle = low + (high - low) / 2;
    bool further =
        side * secular(numbers, n, remaining, pole, side * JOIN(as_, SCALAR)(middle)) < 0;
    low = further ? middle : low, high = further ? high : middle;
  }
  scalar offset = side * JOIN(as_, SCALAR)(high);
  PLACE(ORIGIN, own) = origin, NUMBER(OFFSET, own) = offset, NUMBER(ROOT, own) = pole + offset;
}
#endif

#ifdef KERNEL_weigh_poles
// A work-item ranks one eigenvalue. It also finds the weight that its pole would need for the roots
// to be exact, which makes the vectors orthogonal however close the roots are.
ENTRY weigh_poles(PARAMETERS) {
  OPEN_ROW;
  int rank = 0;
  scalar value = NUMBER(ROOT, own);
  for (int i = 0; i < size; ++i) {
    scalar other = NUMBER(ROOT, i);
    // NaNs come last, so that the ranks differ whatever the input.
    rank += (other < value) | (isnan(value) & !isnan(other)) |
            ((i < own) & ((other == value) | (isnan(value) & isnan(other))));
  }
  PLACE(RANK, own) = rank, values[rank] = value;
  if (own >= remaining) return;
  scalar square = 1;
  for (int i = 0; i < remaining; ++i)
    square *= GAP(own, i) / (i == own ? 1 : NUMBER(POLE, own) - NUMBER(POLE, i));
  NUMBER(EXACT_WEIGHT, own) = copysign(sqrt(fabs(square)), NUMBER(WEIGHT, own));
}
#endif

#ifdef KERNEL_make_vectors
// A work-item writes one eigenvector, in the basis of the halves', into a column of zeros.
ENTRY make_vectors(PARAMETERS, OUT(T, mixing), int wide) {
  OPEN_ROW;
  mixing += mixing_offset + ((long)batch * merges + merge) * 2 * narrow * wide + PLACE(RANK, own);
#define PART(source) mixing[(long)(source) * wide]
  if (own >= remaining) {
    PART(PLACE(SOURCE, own)) = 1;
  } else {
    // No gap is below the offset, so these ratios keep the squares in range.
    scalar offset = NUMBER(OFFSET, own), pole = NUMBER(POLE, PLACE(ORIGIN, own)), squares = 0;
#define UNSCALED(i) (NUMBER(EXACT_WEIGHT, i) * (offset / (NUMBER(POLE, i) - pole - offset)))
    for (int i = 0; i < remaining; ++i) squares += UNSCALED(i) * UNSCALED(i);
    scalar shrink = 1 / sqrt(squares);
    for (int i = 0; i < remaining; ++i) PART(PLACE(SOURCE, i)) = UNSCALED(i) * shrink;
  }
  for (int i = PLACE(ROTATED, 0) - 1; i >= 0; --i) {
    scalar dropped = PART(PLACE(DROPPED, i)), carried = PART(PLACE(CARRIED, i));
    PART(PLACE(DROPPED, i)) = NUMBER(COSINE, i) * dropped - NUMBER(SINE, i) * carried;
    PART(PLACE(CARRIED, i)) = NUMBER(SINE, i) * dropped + NUMBER(COSINE, i) * carried;
  }
}
#endif
