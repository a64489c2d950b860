// Softmax along the middle of a contiguous [outer, length, inner] tensor. A work-item computes one
// row where inner is 1, and otherwise a vector of neighbouring columns.
//
// The host defines:
//   RESULT            the result's dtype
//   RESULT_IS_EXACT   whether that is the arithmetic type
//   LOGARITHM         whether this is log_softmax
#include "common/long_sum.cl"
#include "common/math.cl"
#include "common/team.cl"

// A work-item's share: vectors from `first` to `end`, `step` apart.
typedef struct {
  long first, end, step, columns;
} Walk;

INLINE Walk walk_of(long item, long length, long inner) {
  long vectors = (inner + LANES - 1) / LANES;
  Walk walk = {item * length, (item + 1) * length, LANES, 0};
  if (inner != 1) {
    long column = item % vectors * LANES;
    walk.first = item / vectors * length * inner + column;
    walk.end = walk.first + length * inner;
    walk.step = inner;
    walk.columns = inner - column;
  }
  return walk;
}

// How many lanes of the vector at `i` are in use, if not all.
INLINE long lanes_at(Walk walk, long inner, long i) {
  return inner == 1 ? walk.end - i : walk.columns;
}

ENTRY softmax(OUT(RESULT, out), IN(T, in), IN(T, unused), long length, long inner) {
  // A CPU's cache holds the row, so storing exponentials beats computing them twice.
  const bool stores_terms = RESULT_IS_EXACT && !LOGARITHM;
  Walk walk = walk_of(get_global_id(0), length, inner);
  vec top = LOWEST;
  LongSum terms = empty_sum();
  for (long i = walk.first; i < walk.end; i += walk.step) {
    vec x = READ(T, in + i, 1, lanes_at(walk, inner, i));
    top = larger(top, x);
  }
  if (inner == 1) top = lane_max(top);
  for (long i = walk.first; i < walk.end; i += walk.step) {
    long count = lanes_at(walk, inner, i);
    vec term = exp_of_negative(READ(T, in + i, 1, count) - top);
    if (stores_terms) WRITE(RESULT, out + i, 1, count, term);
    add_to(&terms, only_first(count, term));
  }
  vec sum = total_of(terms);
  if (inner == 1) sum = lane_sum(sum);
  vec factor = LOGARITHM ? log(sum) : 1 / sum;
  for (long i = walk.first; i < walk.end; i += walk.step) {
    long count = lanes_at(walk, inner, i);
    vec x = stores_terms ? READ(RESULT, out + i, 1, count) : READ(T, in + i, 1, count) - top;
    vec y = LOGARITHM ? x - factor : (stores_terms ? x : exp_of_negative(x)) * factor;
    WRITE(RESULT, out + i, 1, count, y);
  }
}

// `result` is the forward pass's, and `grad` its gradient.
ENTRY softmax_backward(OUT(RESULT, out), IN(T, grad), IN(T, result), long length, long inner) {
  Walk walk = walk_of(get_global_id(0), length, inner);
  LongSum terms = empty_sum();
  for (long i = walk.first; i < walk.end; i += walk.step) {
    long count = lanes_at(walk, inner, i);
    vec dy = READ(T, grad + i, 1, count);
    add_to(&terms, only_first(count, LOGARITHM ? dy : dy * READ(T, result + i, 1, count)));
  }
  vec sum = total_of(terms);
  if (inner == 1) sum = lane_sum(sum);
  for (long i = walk.first; i < walk.end; i += walk.step) {
    long count = lanes_at(walk, inner, i);
    vec dy = READ(T, grad + i, 1, count), y = READ(T, result + i, 1, count);
    WRITE(RESULT, out + i, 1, count, LOGARITHM ? dy - exp(y) * sum : y * (dy - sum));
  }
}
