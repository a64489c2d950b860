// Softmax along the middle of a contiguous [outer, length, inner] tensor. A work-item computes one
// row where inner is 1, and otherwise a vector of neighbouring columns.
#include "common/long_sum.cl"
#include "common/math.cl"
#include "common/team.cl"

// A work-item's share: vectors from `first` to `end`, `step` apart, with COUNT(i) lanes in use.
typedef struct {
  long first, end, step, columns;
} Walk;

INLINE Walk walk_of(Team team, long length, long inner) {
  Walk walk;
  if (inner == 1) {
    walk.first = team.row * length;
    walk.end = (team.row + 1) * length;
    walk.step = LANES;
  } else {
    long vectors = (inner + LANES - 1) / LANES, column = team.row % vectors * LANES;
    walk.first = team.row / vectors * length * inner + column;
    walk.end = walk.first + length * inner;
    walk.step = inner;
    walk.columns = inner - column;
  }
  return walk;
}

#define COUNT(i) (inner == 1 ? walk.end - (i) : walk.columns)

#define ROW_TOTAL(total, x)           \
  {                                   \
    scalar of_row = total(team, x);   \
    x = inner == 1 ? (vec)of_row : x; \
  }

#define PARAMETERS OUT(RESULT, out), IN(T, a), IN(T, b), long length, long inner

#ifdef KERNEL_softmax
// A CPU's cache holds the row, so storing exponentials beats computing them twice.
#define STORES_TERMS (RESULT_IS_EXACT && !LOGARITHM)

ENTRY softmax(PARAMETERS) {
  JOIN_TEAM(1);
  OPEN(out), OPEN(a);
  Walk walk = walk_of(team, length, inner);
  vec top = LOWEST;
  LongSum terms = empty_sum();
  for (long i = walk.first; i < walk.end; i += walk.step) {
    vec x = READ(T, a + i, 1, COUNT(i));
    top = larger(top, x);
  }
  ROW_TOTAL(team_max, top)
  for (long i = walk.first; i < walk.end; i += walk.step) {
    vec term = exp_of_negative(READ(T, a + i, 1, COUNT(i)) - top);
    if (STORES_TERMS) WRITE(RESULT, out + i, 1, COUNT(i), term);
    add_to(&terms, only_first(COUNT(i), term));
  }
  vec sum = total_of(terms);
  ROW_TOTAL(team_sum, sum)
  vec factor = LOGARITHM ? log(sum) : 1 / sum;
  for (long i = walk.first; i < walk.end; i += walk.step) {
#if STORES_TERMS
    vec y = READ(RESULT, out + i, 1, COUNT(i)) * factor;
#else
    vec x = READ(T, a + i, 1, COUNT(i)) - top,
        y = LOGARITHM ? x - factor : exp_of_negative(x) * factor;
#endif
    WRITE(RESULT, out + i, 1, COUNT(i), y);
  }
}
#endif

#ifdef KERNEL_softmax_backward
// `a` is the gradient, and `b` the forward pass's result.
ENTRY softmax_backward(PARAMETERS) {
  JOIN_TEAM(1);
  OPEN(out), OPEN(a), OPEN(b);
  Walk walk = walk_of(team, length, inner);
  LongSum terms = empty_sum();
  for (long i = walk.first; i < walk.end; i += walk.step) {
    vec dy = READ(T, a + i, 1, COUNT(i));
    add_to(&terms, only_first(COUNT(i), LOGARITHM ? dy : dy * READ(T, b + i, 1, COUNT(i))));
  }
  vec sum = total_of(terms);
  ROW_TOTAL(team_sum, sum)
  for (long i = walk.first; i < walk.end; i += walk.step) {
    vec dy = READ(T, a + i, 1, COUNT(i)), y = READ(T, b + i, 1, COUNT(i));
    WRITE(RESULT, out + i, 1, COUNT(i), LOGARITHM ? dy - exp(y) * sum : y * (dy - sum));
  }
}
#endif
