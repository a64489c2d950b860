// A product out[m, n] = alpha * sum over k of a[m, k] * b[k, n] + beta * addend[m, n], where each
// of m, n and k counts through up to RANK dimensions. A convolution is such a product, in which
// the indices also move a position in an image, and elements outside the image are zero.
#include "common/apart.cl"
#include "common/extent.cl"

// An EPILOGUE is the body of a function of that result, x, and of an element y of `other`. Its
// value is stored instead, and with KEEPS, x goes to `kept`. Both tensors are laid out as `out` is.
#ifdef EPILOGUE
#include "common/words.cl"
#define WITH_EPILOGUE(code) code
#define AND_EPILOGUE(first, second) , first, second
INLINE vec epilogue(vec x, vec y){EPILOGUE}
#define FINISHED(x, load) epilogue(ROUND(RESULT, x), READS_OTHER ? (load) : (vec)0)
#else
#define WITH_EPILOGUE(code)
#define AND_EPILOGUE(first, second)
#define FINISHED(x, load) (x)
#endif
#define KEEP(store) WITH_EPILOGUE(if (KEEPS) store)

#define PARAMETERS                                                                             \
  Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend), OUT(MATH, partials), \
      scalar alpha, scalar beta AND_EPILOGUE(IN(RESULT, other), OUT(RESULT, kept))
#define ARGUMENTS                                                            \
  problem, BOTH(a), BOTH(b), BOTH(out), BOTH(addend), BOTH(partials), alpha, \
      beta AND_EPILOGUE(BOTH(other), BOTH(kept))
#define RESULT_PARAMETERS         \
  global BITS(RESULT) * out,      \
      global const BITS(RESULT) * \
          addend AND_EPILOGUE(global const BITS(RESULT) * other, global BITS(RESULT) * kept)
#define RESULTS out, addend AND_EPILOGUE(other, kept)

INLINE int4 place_of(const GemmAxis* axis, const int4* steps, uint index) {
  int4 place = 0;
  UNROLL for (int d = 0; d < RANK - 1; ++d) {
    if (d < axis->rank) place += (int)peel(&index, axis->extent[d]) * steps[d];
  }
  return place + (int)index * steps[RANK - 1];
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

// The part of the problem that one work-group computes. Neighbours share their columns of b.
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
  int count = min(most, problem->n.size - n);
  Places places = places_of(&problem->n, problem->result_n, 0, counting(n, n + count));
  return columns_from(places.x, places.y, count);
}

INLINE void store_result(RESULT_PARAMETERS, int4 row, Columns columns, vec sum, scalar alpha,
                         scalar beta) {
  out += row.x, addend += row.y AND_EPILOGUE(other += row.x, kept += row.x);
  sum *= alpha;
  if (beta != 0) {
    global const BITS(RESULT)* first = addend + FIRST(columns.addend);
    if (columns.addend_is_constant) {
      sum += beta * GET(RESULT, first);
    } else if (columns.addend_is_dense && CAN_VECTORIZE(first)) {
      sum += beta * LOAD(RESULT, first);
    } else {
      sum += beta * GATHER(RESULT, addend, columns.addend);
    }
  }
  bool is_vector = columns.out_is_dense && CAN_VECTORIZE(out + FIRST(columns.out));
  vec result = FINISHED(sum, is_vector ? LOAD(RESULT, other + FIRST(columns.out))
                                       : GATHER(RESULT, other, columns.out));
  if (is_vector) {
    STORE(RESULT, out + FIRST(columns.out), result);
    KEEP(STORE(RESULT, kept + FIRST(columns.out), sum));
  } else {
    SCATTER(RESULT, out, columns.out, columns.count, result);
    KEEP(SCATTER(RESULT, kept, columns.out, columns.count, sum));
  }
}

INLINE void store_row(const Gemm* problem, RESULT_PARAMETERS, int m, Columns columns, vec sum,
                      scalar alpha, scalar beta) {
  store_result(RESULTS, place_of(&problem->m, problem->result_m, m), columns, sum, alpha, beta);
}

// A product with an epilogue has no batch.
#define OPEN_RESULT(batch)                                                                         \
  WITH_EPILOGUE(other += other_offset + problem.out_base; kept += kept_offset + problem.out_base;) \
  out += out_offset + problem.out_base + batch * problem.out_batch_stride;                         \
  addend += addend_offset + problem.addend_base + batch * problem.addend_batch_stride

// When k is split, each split leaves its sums in a matrix of whole vectors, for gemm/merge.cl.
INLINE long partial_at(const Gemm* problem, uint slice, int m, int n) {
  return ((long)slice * problem->m.size + m) * ((problem->n.size + LANES - 1) / LANES * LANES) + n;
}
