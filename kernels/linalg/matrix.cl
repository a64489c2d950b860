// Matrices as kernel arguments, and steps for a work-group that shares one. Under the cpu schedule
// the group is a single work-item.
#include "common/number.cl"

typedef struct {
  global BITS(T) * data;
  long row, column;  // strides
  int rows, columns;
} Matrix;

// One matrix of a batch.
INLINE Matrix matrix_of(global BITS(T) * data, MatrixShape shape, long number) {
  Matrix a = {data + number * shape.batch, shape.row, shape.column, shape.rows, shape.columns};
  return a;
}

#define AT(a, i, j) a.data[(i) * a.row + (j) * a.column]

// A work-item's number in its group, its share of a range, and a barrier.
#define MEMBER ((int)get_local_id(0))
#define SHARE(i, begin, end) for (int i = (begin) + MEMBER; i < (end); i += GROUP)
#if GROUP == 1
#define MEET()
#else
#define MEET() barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)
#endif

#define EXCHANGE(a, b) \
  {                    \
    scalar held = a;   \
    a = b, b = held;   \
  }

// What LAPACK chooses pivots by.
#define pivot_size(x) (fabs(real_part(x)) + fabs((real)imaginary_part(x)))

// `shared` holds GROUP elements. All members get the result.
TOGETHER scalar group_sum(scalar x, local scalar* shared) {
#if GROUP > 1
  MEET();
  shared[MEMBER] = x;
  EACH_HALF(step, GROUP) {
    MEET();
    if (MEMBER < step) shared[MEMBER] = x += shared[MEMBER + step];
  }
  MEET();
  x = shared[0];
#endif
  return x;
}

// Leaves the largest `*size`, and the first `*place` that has it.
TOGETHER void group_largest(real* size, int* place, local real* sizes, local int* places) {
#if GROUP > 1
  MEET();
  sizes[MEMBER] = *size, places[MEMBER] = *place;
  EACH_HALF(step, GROUP) {
    MEET();
    int other = MEMBER + step;
    if (MEMBER < step && (sizes[other] > sizes[MEMBER] ||
                          (sizes[other] == sizes[MEMBER] && places[other] < places[MEMBER]))) {
      sizes[MEMBER] = sizes[other], places[MEMBER] = places[other];
    }
  }
  MEET();
  *size = sizes[0], *place = places[0];
#endif
}
