// What the matmul kernels share. They compute
//   out[m, n] = alpha * sum over k of a[m, k] * b[k, n] + beta * addend[m, n]
// where each of m, n and k counts through several dimensions. A convolution is such a matmul (an
// implicit GEMM): the indices also move a position in an image, outside which elements are zero.
//
// All the kernels start with the same parameters, of which these may be absent: `addend`; an
// epilogue's `other` and `kept`, which are laid out as `out` is; and `partials`, unless k is split.
//
// The host defines:
//   RESULT               the dtype of out, addend, other and kept
//   RANK                 the most dimensions of any of m, n and k
//   EPILOGUE             if any: a function's body, over a result x and an element y of `other`
//   READS_OTHER, KEEPS   whether the epilogue reads y, and whether x is stored too, in `kept`
#include "common/extent.cl"

// What is stored in `out`.
#ifdef EPILOGUE
#include "common/words.cl"
INLINE vec epilogue(vec x, vec y) { EPILOGUE; }
INLINE vec finished(vec x, vec y) { return epilogue(ROUND(RESULT, x), y); }
#else
INLINE vec finished(vec x, vec y) { return x; }
#endif

// Where one matrix of the batch goes, and how.
typedef struct {
  global BITS(RESULT) * out, *kept;
  global const BITS(RESULT) * addend, *other;
  scalar alpha, beta;
} Result;

// A matmul with an epilogue has no batch.
INLINE Result result_of(const Gemm* problem, uint batch, global BITS(RESULT) * out,
                        global const BITS(RESULT) * addend, global const BITS(RESULT) * other,
                        global BITS(RESULT) * kept, scalar alpha, scalar beta) {
  out += problem->out_base + batch * problem->out_batch_stride;
  addend += problem->addend_base + batch * problem->addend_batch_stride;
  Result result = {out, kept + problem->out_base, addend, other + problem->out_base, alpha, beta};
  return result;
}

// A place is an element's offset (x) and its position in the image (y, z and w).
INLINE int4 place_of(const GemmAxis* axis, const int4* steps, uint index) {
  int4 place = 0;
  UNROLL for (int d = 0; d < RANK - 1; ++d) {
    if (d < axis->rank) place += (int)peel(&index, axis->extent[d]) * steps[d];
  }
  return place + (int)index * steps[RANK - 1];
}

// How many of an axis's indices follow from this one on, up to its end or to its next padding.
INLINE int left_in(const GemmAxis* axis, uint index) {
  int left = axis->size - (int)index;
  if (CPU_SCHEDULE || RANK == 1 || !axis->padding) return left;
  return min(left, (int)(axis->extent[0].size - peel(&index, axis->extent[0])) - axis->padding);
}

INLINE bool is_inside(const GemmOperand* operand, int4 place) {
  uint4 at = as_uint4(place), limit = as_uint4(operand->limit);
  return (at.y < limit.y) & (at.z < limit.z) & (at.w < limit.w);
}

// The places of a vector of indices, by component.
typedef struct {
  ints x, y, z, w;
} Places;

INLINE Places places_of(const GemmAxis* axis, const int4* steps, int4 origin, ints rest) {
  Places places = {(ints)origin.x, (ints)origin.y, (ints)origin.z, (ints)origin.w};
  UP_TO(d, 0, axis->rank, RANK) {
    ints index = rest;
    if (d + 1 < axis->rank) {
      Extent extent = axis->extent[d];
      WIDE(ulong) wide = WIDE(convert_ulong)(WIDE(as_uint)(rest));
      rest = WIDE(convert_int)(((wide * extent.magic >> 32) + wide) >> extent.shift);
      index -= rest * (int)extent.size;
    }
    places.x += index * steps[d].x, places.y += index * steps[d].y;
    places.z += index * steps[d].z, places.w += index * steps[d].w;
  }
  return places;
}

// Which of the places, moved by `shift`, lie within the operand's image.
INLINE ints inside_image(const GemmOperand* operand, Places places, int4 shift) {
  uint4 limit = as_uint4(operand->limit);
  return (WIDE(as_uint)(places.y + shift.y) < limit.y) &
         (WIDE(as_uint)(places.z + shift.z) < limit.z) &
         (WIDE(as_uint)(places.w + shift.w) < limit.w);
}

// The part of the problem that one work-group computes.
typedef struct {
  int m, n, k, k_end;
  uint batch, slice;  // slice: the batch and the split of k together
} Tile;

INLINE Tile tile_of(const Gemm* problem, uint group) {
  Tile tile;
  tile.m = peel(&group, problem->tiles_m) * problem->tile_m;
  tile.n = peel(&group, problem->tiles_n) * problem->tile_n;
  tile.slice = group;
  tile.k = peel(&group, problem->splits) * problem->split_k;
  tile.k_end = min(tile.k + problem->split_k, problem->k.size);
  tile.batch = group;
  return tile;
}

// Where a vector of neighbouring columns lies in the result.
typedef struct {
  ints out, addend;
  int count;
  bool out_is_dense, addend_is_dense, addend_is_constant;
} Columns;

// The columns from `count` on must repeat the last one before them.
INLINE Columns columns_from(ints out, ints addend, int count) {
  Columns columns = {out, addend, count, is_dense(out), is_dense(addend), is_dense(addend + IOTA)};
  return columns;
}

INLINE Columns columns_at(const Gemm* problem, int n, int most) {
  int count = min(most, left_in(&problem->n, n));
  Places places = places_of(&problem->n, problem->result_n, 0, counting(n, n + count));
  return columns_from(places.x, places.y, count);
}

// Finishes and stores one vector of sums. `row` is its row's offset in out (x) and the addend (y).
INLINE void store_result(Result to, int4 row, Columns columns, vec sum) {
  to.out += row.x, to.addend += row.y, to.other += row.x, to.kept += row.x;
  sum *= to.alpha;
  if (to.beta != 0) {
    global const BITS(RESULT)* first = to.addend + FIRST(columns.addend);
    if (columns.addend_is_constant) {
      sum += to.beta * GET(RESULT, first);
    } else if (columns.addend_is_dense && CAN_VECTORIZE(first)) {
      sum += to.beta * LOAD(RESULT, first);
    } else {
      sum += to.beta * GATHER(RESULT, to.addend, columns.addend);
    }
  }
  bool is_vector = columns.out_is_dense && CAN_VECTORIZE(to.out + FIRST(columns.out));
  vec result = finished(sum, !READS_OTHER ? (vec)0
                             : is_vector  ? LOAD(RESULT, to.other + FIRST(columns.out))
                                          : GATHER(RESULT, to.other, columns.out));
  if (is_vector) {
    STORE(RESULT, to.out + FIRST(columns.out), result);
    if (KEEPS) STORE(RESULT, to.kept + FIRST(columns.out), sum);
  } else if (!CPU_SCHEDULE && !KEEPS && columns.out_is_dense) {
    // Radeons store this at once too.
    STORE_LANES(JOIN(RESULT, _encode)(WIDE, result), to.out + FIRST(columns.out));
  } else {
    SCATTER(RESULT, to.out, columns.out, columns.count, result);
    if (KEEPS) SCATTER(RESULT, to.kept, columns.out, columns.count, sum);
  }
}

INLINE void store_row(const Gemm* problem, Result to, int m, Columns columns, vec sum) {
  store_result(to, place_of(&problem->m, problem->result_m, m), columns, sum);
}

// When k is split, each split leaves its sums in a matrix of whole vectors, for gemm/merge.cl.
INLINE long partial_at(const Gemm* problem, uint slice, int m, int n) {
  return ((long)slice * problem->m.size + m) * ((problem->n.size + LANES - 1) / LANES * LANES) + n;
}

// Stores the vector of a tile's sums from [m, n] on: among the partials if there are any.
INLINE void deliver(const Gemm* problem, Result to, global scalar* partials, Tile tile, int m,
                    int n, vec sum) {
  if (partials) {
    STORE(MATH, partials + partial_at(problem, tile.slice, m, n), sum);
  } else {
    store_row(problem, to, m, columns_at(problem, n, LANES), sum);
  }
}
