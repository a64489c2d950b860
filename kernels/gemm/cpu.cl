// The blocked matmul for CPUs. A work-item computes one tile of the result. For each block of k it
// packs b's block, then a strip of a at a time, into local memory, which a CPU driver keeps for
// each thread and so in its L2 cache.
//
// The host defines:
//   BLOCK_N, BLOCK_K   the most columns of a tile, and the most k of a block
//   LONGEST_BLOCK      the largest of those and of a tile's rows
#include "common/micro_tile.cl"
#include "common/transpose.cl"
#include "gemm/problem.cl"

enum {
  PANELS = BLOCK_N / TILE_COLUMNS,
  STRIP = 24,  // rows of a: whole tiles, and whole groups of eight
  TABLE = LONGEST_BLOCK + 16,
};

// Where local memory is ordinary memory, rows of a that need no conversion are read in place, so
// that fetching them overlaps the arithmetic.
#ifdef __x86_64__
#define READS_IN_PLACE (FLOATING && sizeof(BITS(T)) == sizeof(scalar))
#define AS_LOCAL(p) (local const scalar*)(size_t)(p)
#else
#define READS_IN_PLACE 0
#define AS_LOCAL(p) 0
#endif

// The places of consecutive indices, by component. Indices past the axis repeat its last.
typedef struct {
  int offset[TABLE], position[3][TABLE];
} Table;

NOINLINE void tabulate(Table* table, const GemmAxis* axis, const int4* steps, int4 origin,
                       int first, int count) {
  for (int i = 0; i < count; i += 8) {
    Places places = places_of(axis, steps, origin, counting(first + i, axis->size));
    vstore8(places.x, 0, table->offset + i);
    vstore8(places.y, 0, table->position[0] + i);
    vstore8(places.z, 0, table->position[1] + i);
    vstore8(places.w, 0, table->position[2] + i);
  }
}

// Eight vectors: entries `lane` onwards of one table, at eight entries of the other.
INLINE void load_square(vec v[8], global const BITS(T) * data, const GemmOperand* operand,
                        const Table* lanes, int lane, const Table* rows, int row) {
  int8 offsets = vload8(0, lanes->offset + lane);
  bool dense = is_dense(offsets);
  if (!operand->bounded) {
    if (dense) {
      UNROLL for (int i = 0; i < 8; ++i) v[i] = LOAD(T, data + offsets.s0 + rows->offset[row + i]);
    } else {
      UNROLL for (int i = 0; i < 8; ++i) v[i] = GATHER(T, data + rows->offset[row + i], offsets);
    }
    return;
  }
  bool alternate = is_dense(offsets - IOTA);  // as under a stride of 2
  Places places = {offsets, vload8(0, lanes->position[0] + lane),
                   vload8(0, lanes->position[1] + lane), vload8(0, lanes->position[2] + lane)};
  // The usual square of a flat image: whole vectors that lie within the tensor.
  int8 firsts = offsets.s0 + vload8(0, rows->offset + row);
  int8 unusual = (firsts < operand->lowest) | (firsts + 7 > operand->highest) | places.w |
                 vload8(0, rows->position[2] + row);
  if (dense && !as_ulong(convert_char8(unusual != 0))) {
    UNROLL for (int i = 0; i < 8; ++i) {
      int8 inside = (as_uint8(places.y + rows->position[0][row + i]) < (uint)operand->limit.y) &
                    (as_uint8(places.z + rows->position[1][row + i]) < (uint)operand->limit.z);
      v[i] = TO_MASK(inside) ? LOAD(T, data + (offsets.s0 + rows->offset[row + i])) : (vec)0;
    }
    return;
  }
  UNROLL for (int i = 0; i < 8; ++i) {
    int4 moved = (int4)(0, rows->position[0][row + i], rows->position[1][row + i],
                        rows->position[2][row + i]);
    int8 inside = inside_image(operand, places, moved);
    int shift = rows->offset[row + i], first = offsets.s0 + shift;
    vec x;
    if (dense && first >= operand->lowest && first + 7 <= operand->highest) {
      x = LOAD(T, data + first);
    } else if (alternate && first >= operand->lowest && first + 15 <= operand->highest) {
      x = (vec)(LOAD(T, data + first).even, LOAD(T, data + first + 8).even);
    } else {
      x = GATHER(T, data, inside ? offsets + shift : (int8)operand->lowest);
    }
    v[i] = TO_MASK(inside) ? x : (vec)0;
  }
}

// Packs `groups` of eight entries of the outer index, for every k, walking memory in its own order.
// a becomes rows of BLOCK_K; b becomes panels that hold two vectors for each k.
NOINLINE void pack(local vec* packed, bool in_rows, global const BITS(T) * data,
                   const GemmOperand* operand, const Table* outer, int first, int groups,
                   const Table* depth, int k_count) {
  int blocks = (k_count + 7) / 8, step = in_rows ? BLOCK_K / 8 : 2;
  bool along_depth = operand->along_depth;
  const Table *lanes = along_depth ? depth : outer, *rows = along_depth ? outer : depth;
  for (int slow = 0; slow < (along_depth ? groups : blocks); ++slow) {
    for (int fast = 0; fast < (along_depth ? blocks : groups); ++fast) {
      uint group = along_depth ? slow : fast, block = along_depth ? fast : slow;
      vec v[8];
#ifdef __x86_64__
      // The rows are too short for the processor to see the next eight coming.
      if (fast % 2 == 0 && slow + 1 < (along_depth ? groups : blocks)) {
        global const BITS(T)* ahead = data + lanes -> offset[8 * fast + (along_depth ? 0 : first)];
        const int* next = rows->offset + 8 * slow + 8 + (along_depth ? first : 0);
        UNROLL for (int i = 0; i < 8; ++i) __builtin_prefetch(ahead + next[i]);
      }
#endif
      load_square(v, data, operand, lanes, 8 * fast + (along_depth ? 0 : first), rows,
                  8 * slow + (along_depth ? first : 0));
      if (along_depth != in_rows) transpose8(v);
      local vec* to = packed + (in_rows ? group * BLOCK_K + block
                                        : group / 2 * 2 * BLOCK_K + 16 * block + group % 2);
      UNROLL for (int i = 0; i < 8; ++i) to[i * step] = v[i];
    }
  }
}

#if WIDE_ROWS
// Takes up to four panels at once, so that one read of a serves them all.
INLINE void multiply_panels(local vec* sums, int rows, local const float* a, long pitch,
                            local const vec* b, int panels, int k_count, bool fresh) {
  float16 tile[TILE_ROWS][4];
  UNROLL for (int i = 0; i < 4 * TILE_ROWS; ++i) {
    if (i / 4 < rows && i % 4 < panels)
      tile[i / 4][i % 4] = fresh ? (float16)0 : ROW(sums + 2 * (i / 4 * PANELS + i % 4));
  }
  for (int k = 0; k < k_count; ++k, ++a, b += 2) {
    UNROLL for (int i = 0; i < 4 * TILE_ROWS; ++i) {
      if (i / 4 < rows && i % 4 < panels)
        tile[i / 4][i % 4] += a[i / 4 * pitch] * ROW(b + i % 4 * 2 * BLOCK_K);
    }
  }
  UNROLL for (int i = 0; i < 4 * TILE_ROWS; ++i) {
    if (i / 4 < rows && i % 4 < panels)
      ROW(sums + 2 * (i / 4 * PANELS + i % 4)) = tile[i / 4][i % 4];
  }
}
#endif

INLINE void multiply_rows(local vec* sums, int rows, local const scalar* a, int pitch,
                          local const vec* b, int panels, int k_count, bool fresh) {
#if WIDE_ROWS
  UNROLL for (int taken = 4; taken > 1; taken /= 2) {
    for (; panels >= taken; panels -= taken, sums += 2 * taken, b += 2 * taken * BLOCK_K)
      multiply_panels(sums, rows, a, pitch, b, taken, k_count, fresh);
  }
#endif
  for (int panel = 0; panel < panels; ++panel, sums += 2, b += 2 * BLOCK_K) {
    vec tile[TILE_ROWS][2];
    UNROLL for (int i = 0; i < 2 * TILE_ROWS; ++i) {
      if (i < 2 * rows) tile[i / 2][i % 2] = fresh ? (vec)0 : sums[i / 2 * 2 * PANELS + i % 2];
    }
    multiply_tile(tile, rows, a, 1, pitch, b, 2, k_count);
    UNROLL for (int i = 0; i < 2 * TILE_ROWS; ++i) {
      if (i < 2 * rows) sums[i / 2 * 2 * PANELS + i % 2] = tile[i / 2][i % 2];
    }
  }
}

MULTIPLIER void multiply(local vec* sums, int rows, local const scalar* a, int pitch,
                         local const vec* b, int panels, int k_count, bool fresh) {
  if (rows > 4) {
    multiply_rows(sums, 6, a, pitch, b, panels, k_count, fresh);
  } else if (rows > 2) {
    multiply_rows(sums, 4, a, pitch, b, panels, k_count, fresh);
  } else {
    multiply_rows(sums, 2, a, pitch, b, panels, k_count, fresh);
  }
}

// PoCL would compile this three times if it were in the kernel.
NOINLINE void compute_tile(Gemm problem, uint item, global const BITS(T) * a,
                           global const BITS(T) * b, global BITS(RESULT) * out,
                           global const BITS(RESULT) * addend, global const BITS(RESULT) * other,
                           global BITS(RESULT) * kept, global scalar* partials, scalar alpha,
                           scalar beta, local vec* packed_a) {
  const Tile tile = tile_of(&problem, item);
  const Result to = result_of(&problem, tile.batch, out, addend, other, kept, alpha, beta);
  a += problem.a.base + tile.batch * problem.a.batch_stride;
  b += problem.b.base + tile.batch * problem.b.batch_stride;
  local vec *packed_b = packed_a + STRIP * BLOCK_K / 8, *sums = packed_b + 2 * PANELS * BLOCK_K;
  int rows = min(problem.tile_m, problem.m.size - tile.m);
  int vectors = (min(problem.tile_n, problem.n.size - tile.n) + 7) / 8, panels = (vectors + 1) / 2;

  Table a_outer, b_outer, a_depth, b_depth;
  Columns columns[2 * PANELS];
  tabulate(&a_outer, &problem.m, problem.a.outer, problem.a.origin, tile.m, rows);
  tabulate(&b_outer, &problem.n, problem.result_n, 0, tile.n, 8 * vectors);
  for (int v = 0; v < vectors; ++v) {
    columns[v] = columns_from(vload8(v, b_outer.offset), vload8(v, b_outer.position[0]),
                              problem.n.size - tile.n - 8 * v);
  }
  bool is_row = problem.n.rank == 1 && problem.result_n[0].x == 1;
  bool addend_is_dense = problem.result_n[0].y == 1;
  int dense_vectors = is_row ? min(problem.tile_n, problem.n.size - tile.n) / 8 : 0;
  tabulate(&b_outer, &problem.n, problem.b.outer, problem.b.origin, tile.n, 16 * panels);

  int rows_in_place = 0;
  if (READS_IN_PLACE && !problem.a.bounded && problem.m.rank == 1 && problem.k.rank == 1 &&
      problem.a.depth[0].x == 1) {
    rows_in_place = rows % 2 ? rows / STRIP * STRIP : rows;
  }

  int blocks = (tile.k_end - tile.k + BLOCK_K - 1) / BLOCK_K;
  int block = ((tile.k_end - tile.k + blocks - 1) / blocks + 7) / 8 * 8;
  for (int k = tile.k; k < tile.k_end; k += block) {
    int k_count = min(block, tile.k_end - k);
    tabulate(&a_depth, &problem.k, problem.a.depth, 0, k, k_count);
    tabulate(&b_depth, &problem.k, problem.b.depth, 0, k, k_count);
    pack(packed_b, false, b, &problem.b, &b_outer, 0, 2 * panels, &b_depth, k_count);
    for (int m = 0; m < rows; m += TILE_ROWS) {
      local const scalar* strip = (local const scalar*)packed_a + m % STRIP * BLOCK_K;
      int pitch = BLOCK_K;
      if (m < rows_in_place) {
        strip = AS_LOCAL(a + a_outer.offset[m] + k);
        pitch = a_outer.offset[1] - a_outer.offset[0];
      } else if (m % STRIP == 0) {
        pack(packed_a, true, a, &problem.a, &a_outer, m, (min(STRIP, rows - m) + 7) / 8, &a_depth,
             k_count);
      }
      local vec* line = sums + (blocks > 1 ? m : 0) * 2 * PANELS;
      multiply(line, rows - m, strip, pitch, packed_b, panels, k_count, k == tile.k);
      if (k + block < tile.k_end) continue;
      for (int i = m; i < min(m + TILE_ROWS, rows); ++i, line += 2 * PANELS) {
        if (partials) {
          long at = partial_at(&problem, tile.slice, tile.m + i, tile.n);
          for (int v = 0; v < vectors; ++v) STORE(MATH, partials + at + 8 * v, line[v]);
          continue;
        }
        int4 row = place_of(&problem.m, problem.result_m, tile.m + i);
        int v = 0;
        if (to.beta == 0 || addend_is_dense) {
          long at = row.x + columns[0].out.s0;
          global const BITS(RESULT)* from = to.addend + row.y + columns[0].addend.s0;
          COLD_LOOP for (; v < dense_vectors; ++v) {
            vec sum = to.alpha * line[v];
            if (to.beta != 0) sum += to.beta * LOAD(RESULT, from + 8 * v);
            if (KEEPS) STORE(RESULT, to.kept + at + 8 * v, sum);
            vec other = READS_OTHER ? LOAD(RESULT, to.other + at + 8 * v) : (vec)0;
            STORE(RESULT, to.out + at + 8 * v, finished(sum, other));
          }
        }
        for (; v < vectors; ++v) store_result(to, row, columns[v], line[v]);
      }
    }
  }
}

// The local memory is an argument because PoCL loses track of a local array that is passed to a
// function which is not inlined.
ENTRY gemm(Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend),
           IN(RESULT, other), OUT(RESULT, kept), OUT(MATH, partials), scalar alpha, scalar beta,
           local vec* memory) {
  compute_tile(problem, get_global_id(0), a, b, out, addend, other, kept, partials, alpha, beta,
               memory);
}
