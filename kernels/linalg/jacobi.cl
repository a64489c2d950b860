// Rotates pairs of columns. A column is `length` contiguous numbers: G's, and from `split` on V's.
// A round pairs every column once, and a sweep is the rounds that make every pair. A
// work-group takes a small matrix through all its sweeps, or one pair of a large one.
//
// The host defines:
//   EIGEN   whether to find eigenvectors, or else singular vectors
#include "linalg/matrix.cl"

// The Hermitian 2 by 2 matrix that a rotation makes diagonal, and the size of its rounding errors.
typedef struct {
  scalar p, q, between, noise;
} Pair;

// As in a tournament, where an odd count gives one a rest.
INLINE int2 pair_of(int count, int round, int number) {
  int others = (count + 1) / 2 * 2 - 1;
  int a = (round + number) % others, b = number ? (round + others - number) % others : others;
  return (int2)(min(a, b), max(a, b));
}

// Over the elements from `first` on, `step` apart.
INLINE Pair measure(global scalar* p, global scalar* q, int split, int first, int step) {
  vec pp = 0, qq = 0, pq = 0, noise = 0;
  for (int i = first; i < split; i += step) {
    vec a = LOAD(T, p + i), b = LOAD(T, q + i);
#if EIGEN
    vec u = LOAD(T, p + split + i), v = LOAD(T, q + split + i);
    pp += times(conjugate(u), a), qq += times(conjugate(v), b);
    pq += (times(conjugate(u), b) + times(conjugate(a), v)) / 2;
    noise += from_real(squared_magnitude(a) + squared_magnitude(b));
#else
    pp += from_real(squared_magnitude(a)), qq += from_real(squared_magnitude(b));
    pq += times(conjugate(a), b);
#endif
  }
  Pair pair = {lane_sum(pp), lane_sum(qq), lane_sum(pq), lane_sum(noise)};
  return pair;
}

// A matrix of low rank leaves columns of rounding errors, which can take any number of sweeps to
// become orthogonal. After so many, a column below the matrix's own rounding counts as zero.
enum { PATIENT_SWEEPS = 15 };

// Returns whether the pair was far enough from done to need another sweep.
INLINE bool rotate_pair(global scalar* p, global scalar* q, Pair pair, int sweep, int length,
                        int first, int step) {
  real pp = real_part(pair.p), qq = real_part(pair.q), size = magnitude(pair.between);
  // The matrix is scaled to a largest element of 1, and what is far below that counts as zero.
  const real negligible = sweep < PATIENT_SWEEPS ? SMALLEST_NORMAL / EPSILON : EPSILON * EPSILON;
#if EIGEN
  real noise = EPSILON * fmax(sqrt(real_part(pair.noise)), EPSILON) / 4;
#else
  real noise = fmin(pp, qq) < negligible ? INFINITY : EPSILON * sqrt(pp) * sqrt(qq) / 2;
#endif
  if (!(size > noise)) return false;
  real cotangent = (qq - pp) / (2 * size);
  real tangent = copysign((real)1, cotangent) / (fabs(cotangent) + hypot((real)1, cotangent));
  real cosine = 1 / sqrt(1 + tangent * tangent), sine = tangent * cosine;
  real shrink = sine * sine / (1 + cosine);  // 1 - cosine, so that small angles lose nothing
  vec turn = pair.between / size * sine;
  for (int i = first; i < length; i += step) {
    vec a = LOAD(T, p + i), b = LOAD(T, q + i);
    STORE(T, p + i, a - (times(conjugate(turn), b) + shrink * a));
    STORE(T, q + i, b + (times(turn, a) - shrink * b));
  }
  return size > (8 + sqrt((real)length)) * noise;
}

// A work-group finishes one matrix, with a work-item for each pair.
ENTRY all_sweeps(OUT(T, columns), int count, int split, int length, OUT(i32, info),
                 int most_sweeps) {
  local int busy_until;
  columns += GROUP_ID * count * length;
  int pairs = (count + 1) / 2, rounds = 2 * pairs - 1, round = 0;
  if (MEMBER == 0) busy_until = 0;
  bool unfinished;
  do {
    MEET();
    SHARE(number, 0, pairs) {
      int2 pair = pair_of(count, round % rounds, number);
      if (pair.y == count) continue;
      global scalar *p = columns + (long)pair.x * length, *q = columns + (long)pair.y * length;
      if (rotate_pair(p, q, measure(p, q, split, 0, LANES), round / rounds, length, 0, LANES))
        atomic_max(&busy_until, round + 1);
    }
    MEET();
    unfinished = ++round < busy_until + rounds;
  } while (unfinished && round < most_sweeps * rounds);
  if (MEMBER == 0) info[GROUP_ID] = unfinished;
}

// A work-group rotates one pair.
ENTRY one_round(OUT(T, columns), int count, int split, int length, OUT(i32, info), int sweep,
                int round) {
  local Pair shared[GROUP];
  int pairs = (count + 1) / 2;
  long batch = GROUP_ID / pairs;
  int2 pair = pair_of(count, round, GROUP_ID % pairs);
  columns += batch * count * length;
  global scalar *p = columns + (long)pair.x * length, *q = columns + (long)pair.y * length;
  Pair sums = measure(p, q, pair.y == count ? 0 : split, MEMBER * LANES, GROUP * LANES);
#if GROUP > 1
  shared[MEMBER] = sums;
  EACH_HALF(step, GROUP) {
    MEET();
    if (MEMBER < step) {
      Pair other = shared[MEMBER + step];
      sums.p += other.p, sums.q += other.q, sums.between += other.between,
          sums.noise += other.noise;
      shared[MEMBER] = sums;
    }
  }
  MEET();
  sums = shared[0];
#endif
  if (rotate_pair(p, q, sums, sweep, length, MEMBER * LANES, GROUP * LANES) && MEMBER == 0) {
    atomic_or(info + batch, 1);
  }
}
