// Kernels that follow a tensor of indices. Tensors are [outer, length, inner] around the indexed
// dimension, and a run is part of one inner row.
#include "common/extent.cl"
#include "common/faults.cl"

#ifdef KERNEL_select_rows
// A work-item copies one run of the contiguous result.
ENTRY select_rows(OUT(T, out), IN(INDEX, indices), IN(T, source), long outer_stride,
                  long row_stride, long stride, long length, long inner, long run, Extent runs,
                  Extent picks, uint items, OUT(i64, fault)) {
  uint rest = get_global_id(0);
  if (rest >= items) return;
  long begin = peel(&rest, runs) * run, end = min(begin + run, inner);
  out += out_offset + rest * inner;
  long row = indices[indices_offset + peel(&rest, picks)];
  bool valid = in_range(row, length, row, fault);
  source += source_offset + rest * outer_stride + row * row_stride;
  for (long i = begin; i < end; i += LANES) {
    WRITE(T, out + i, 1, end - i, valid ? READ(T, source + i * stride, stride, end - i) : (vec)0);
  }
}
#endif

#ifdef KERNEL_add_rows
// A work-item owns one run of every row whose number leaves its remainder, and adds to them in the
// indices' order. So it needs no atomics, and the result repeats exactly.
ENTRY add_rows(OUT(MATH, sums), IN(INDEX, indices), IN(T, source), scalar alpha, long count,
               long length, long inner, long skipped, long run, Extent runs, Extent owners,
               uint items, OUT(i64, fault)) {
  uint rest = get_global_id(0);
  if (rest >= items) return;
  long begin = peel(&rest, runs) * run, end = min(begin + run, inner);
  uint owner = peel(&rest, owners);
  OPEN(indices);
  sums += sums_offset + rest * length * inner;
  source += source_offset + rest * count * inner;
  for (long n = 0; n < count; ++n) {
    long row = indices[n];
    if ((row & (owners.size - 1)) != owner || row == skipped) continue;
    if (!in_range(row, length, row, fault)) continue;
    for (long i = begin; i < end; i += LANES) {
      global scalar* to = sums + row * inner + i;
      vec term = alpha * READ(T, source + n * inner + i, 1, end - i);
      WRITE(MATH, to, 1, end - i, READ(MATH, to, 1, end - i) + term);
    }
  }
}
#endif

#if defined(KERNEL_gather) || defined(KERNEL_scatter)
typedef struct {
  long stride[8][3];
  long length, length_stride;
  Extent extent[8];
  uint rank, count;
} Places;

// A work-item moves the element of one index.
#ifdef KERNEL_gather
ENTRY gather
#else
ENTRY scatter
#endif
    (Places places, OUT(T, indexed), IN(INDEX, indices), OUT(T, values), OUT(i64, fault)) {
  uint rest = get_global_id(0);
  if (rest >= places.count) return;
  OPEN(indexed), OPEN(indices), OPEN(values);
  UNROLL for (int d = 0; d < 8; ++d) {
    if (d < places.rank) {
      uint position = peel(&rest, places.extent[d]);
      indexed += position * places.stride[d][0];
      indices += position * places.stride[d][1];
      values += position * places.stride[d][2];
    }
  }
  long index = *indices;
  bool valid = in_range(index, places.length, index, fault);
#ifdef KERNEL_gather
  *values = valid ? indexed[index * places.length_stride] : 0;
#else
  if (valid) indexed[index * places.length_stride] = *values;
#endif
}
#endif
