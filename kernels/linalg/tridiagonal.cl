// Makes a Hermitian matrix tridiagonal, with a reflector I - tau v v^H for each column k. The rest
// of the matrix then loses v w^H + w v^H, where w comes from its product with v. One pass through
// the matrix applies a column's change and takes the next column's product.
//
// The matrix is stored whole, with rows of `pitch` that end in zeros. Row k comes to hold v. `work`
// has the row w, and then a row of the product for each part of the matrix's rows. A work-group
// makes one matrix's reflectors, and a work-item takes a vector of columns through a pass.
#include "common/extent.cl"
#include "linalg/matrix.cl"

INLINE global scalar* row_of(global scalar* a, int pitch, int k) {
  return a + (long)max(k, 0) * pitch;
}

INLINE int work_rows(int n, int rows_per_part) {
  return 1 + (n + rows_per_part - 1) / rows_per_part;
}

// The pass for column k, over one vector of columns and one part of the rows.
INLINE void update(global scalar* a, global scalar* work, int n, int pitch, int rows_per_part,
                   int k, int column, int part) {
  global const scalar *old = row_of(a, pitch, k - 1), *fresh = row_of(a, pitch, k);
  vec v = conjugate(LOAD(T, old + column)), w = conjugate(LOAD(T, work + column)), total = 0;
  // Short sums round less.
  for (int i = k + 1 + part * rows_per_part, end = min(i + rows_per_part, n); i < end;) {
    vec sum = 0;
    for (int stop = min(i + 16, end); i < stop; ++i) {
      vec x = LOAD(T, row_of(a, pitch, i) + column) - times(old[i], w) - times(work[i], v);
      STORE(T, row_of(a, pitch, i) + column, x);
      sum += times(conjugate(x), fresh[i]);
    }
    total += sum;
  }
  STORE(T, work + (1 + part) * pitch + column, total);
}

// A work-group makes one matrix's reflectors from `begin` to `end`, and does the passes between.
ENTRY reflect_columns(OUT(T, a), OUT(T, work), int n, int pitch, int rows_per_part, OUT(T, tau),
                      OUT(real, bands), int begin, int end) {
  local scalar shared[GROUP];
  a += (long)GROUP_ID * n * pitch;
  work += (long)GROUP_ID * work_rows(n, rows_per_part) * pitch;
  tau += GROUP_ID * n, bands += GROUP_ID * 2 * n;
  int k = begin;
  do {
    global scalar *old = row_of(a, pitch, k - 1), *row = row_of(a, pitch, k);
    scalar factor = k ? tau[k - 1] : (scalar)0, dot = 0;
    int parts = k ? (n - k + rows_per_part - 1) / rows_per_part : 0;
    SHARE(i, k, n) {
      scalar sum = 0;
      for (int part = 1; part <= parts; ++part) sum += work[part * pitch + i];
      work[i] = sum = times(factor, sum);
      dot += times(conjugate(sum), old[i]);
    }
    dot = times(factor, group_sum(dot, shared)) / 2;
    SHARE(i, k, n) work[i] -= times(dot, old[i]);
    MEET();
    scalar v = conjugate(old[k]), w = conjugate(work[k]);
    MEET();
    real squares = 0;
    SHARE(i, k, n) {
      row[i] = conjugate(row[i]) - times(old[i], w) - times(work[i], v);
      squares += i > k + 1 ? real_part(times(conjugate(row[i]), row[i])) : 0;
    }
    squares = real_part(group_sum((scalar)squares, shared));

    // The matrix is scaled to about 1, and what is far below that counts as zero.
    const real negligible = SMALLEST_NORMAL / EPSILON / EPSILON;
    scalar top = k + 1 < n ? row[k + 1] : (scalar)0;
    bool needed = squares + imaginary_part(top) * imaginary_part(top) > negligible;
    real length = sqrt(squares + real_part(times(conjugate(top), top)));
    real image = needed ? -copysign(length, real_part(top)) : real_part(top);
    scalar gap = top - FIRST(from_real(image)), one = FIRST(from_real(1));
    scalar shrink = needed ? over_scalar(one, gap) : (scalar)0;
    MEET();
    SHARE(i, k + 1, n) row[i] = i == k + 1 ? one : times(row[i], shrink);
    if (MEMBER == 0) {
      tau[k] = needed ? -gap / image : (scalar)0;
      bands[k] = real_part(row[k]), bands[n + k] = image;
    }
    MEET();
    SHARE(vector, (k + 1) / LANES, k + 1 < end ? (n + LANES - 1) / LANES : 0) {
      update(a, work, n, pitch, rows_per_part, k, vector * LANES, 0);
    }
    MEET();
  } while (++k < end);
}

// The pass alone, with a work-item for each vector of columns in each part of the rows.
ENTRY update_columns(OUT(T, a), OUT(T, work), int n, int pitch, int rows_per_part, int k,
                     Extent vectors, Extent parts, uint items) {
  uint batch = get_global_id(0);
  if (batch >= items) return;
  int vector = (k + 1) / LANES + peel(&batch, vectors), part = peel(&batch, parts);
  a += (long)batch * n * pitch;
  work += (long)batch * work_rows(n, rows_per_part) * pitch;
  update(a, work, n, pitch, rows_per_part, k, vector * LANES, part);
}
