// Matmuls with one or a few rows (GEMV), which read b once and are bound by memory. Each axis has a
// single dimension. A team computes a few rows by a few columns over one split of k, and its
// work-items share out that k. Every turn of a loop issues all its loads before it uses any.
//
// Rows and columns past the last repeat it, and are not stored. A team past the last tile keeps its
// work-group company at the barriers, and does nothing else.
//
// The host defines:
//   ROWS    the rows of a tile
//   STEPS   the places along k that a work-item loads in one turn
#include "common/piece.cl"
#include "common/team.cl"
#include "gemm/problem.cl"

INLINE vec vector_of(const scalar* x) { return (vec)(x[0], x[1], x[2], x[3]); }

INLINE int row_of_a(const Gemm* problem, int m) {
  return min(m, problem->m.size - 1) * problem->a.outer[0].x;
}

// For b contiguous along k: a team computes the dot products of LANES columns over one split of k,
// and its members take neighbouring pieces. Only pieces of one element allow a stride in a.
ENTRY dot_rows(Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend),
               IN(RESULT, other), OUT(RESULT, kept), OUT(MATH, partials), scalar alpha, scalar beta,
               uint tiles, int members) {
  local vec scratch[ROWS * GROUP];
  Team team = team_of(members, 0);
  bool is_wanted = team.row < tiles;
  Tile tile = tile_of(&problem, min((uint)team.row, tiles - 1));
  int id = get_local_id(0), end = is_wanted ? tile.k_end : 0;
  a += problem.a.base + tile.batch * problem.a.batch_stride;
  b += problem.b.base + tile.batch * problem.b.batch_stride;

  int a_step = PIECE == 1 ? problem.a.depth[0].x : 1, stride = team.size * PIECE;
  scalar sums[ROWS][LANES];
  EACH(i, ROWS)
    EACH(j, LANES) sums[i][j] = 0;
  for (int k = tile.k + team.member * PIECE; k < end; k += STEPS * stride) {
    Piece left[STEPS][ROWS], right[STEPS][LANES];
    EACH(step, STEPS) {
      int at = step ? min(k + step * stride, end - PIECE) : k;
      EACH(j, LANES) {
        right[step][j] =
            load_piece(b + min(tile.n + j, problem.n.size - 1) * problem.b.outer[0].x + at);
      }
      EACH(i, ROWS) left[step][i] = load_piece(a + row_of_a(&problem, tile.m + i) + at * a_step);
    }
    EACH(step, STEPS) {
      bool inside = step == 0 || k + step * stride < end;
      scalar x[ROWS][PIECE], y[PIECE];
      EACH(i, ROWS) {
        UNPACK(x[i], zero_unless(inside, left[step][i]));
      }
      EACH(j, LANES) {
        UNPACK(y, zero_unless(inside, right[step][j]));
        EACH(i, ROWS)
          EACH(e, PIECE) sums[i][j] += x[i][e] * y[e];
      }
    }
  }

  vec totals = vector_of(sums[0]);
  int row = tile.m;
#if ROWS > 1
  // The team divides into a smaller one for each row.
  EACH(i, ROWS) scratch[i * GROUP + id] = vector_of(sums[i]);
  barrier(CLK_LOCAL_MEM_FENCE);
  int own = team.member * ROWS >> (31 - clz(team.size)), first = id - team.member;
  team.size /= ROWS, team.member &= team.size - 1;
  row += own, totals = 0;
  EACH(i, ROWS) totals += scratch[own * GROUP + first + i * team.size + team.member];
#endif
  totals = team_lane_sums(team, totals, scratch);
  const Result result = result_of(&problem, tile.batch, out, addend, other, kept, alpha, beta);
  if (team.member == 0 && is_wanted && row < problem.m.size)
    deliver(&problem, result, partials, tile, row, tile.n, totals);
}

// For b contiguous along n: a team sums some columns over one split of k. Its members form slices
// of `across` neighbours. A slice reads neighbouring pieces of a row, and the next slice the next
// row. A member has at least a vector of columns, in as many PIECES as that takes.
enum { PIECES = PIECE < LANES ? LANES / PIECE : 1, COLUMNS = PIECES * PIECE };

ENTRY add_rows_of_b(Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend),
                    IN(RESULT, other), OUT(RESULT, kept), OUT(MATH, partials), scalar alpha,
                    scalar beta, uint tiles, int members, int across) {
  local scalar scratch[GROUP * COLUMNS] __attribute__((aligned(sizeof(vec))));
  Team team = team_of(members, 0);
  bool is_wanted = team.row < tiles;
  Tile tile = tile_of(&problem, min((uint)team.row, tiles - 1));
  int id = get_local_id(0), end = is_wanted ? tile.k_end : 0;
  a += problem.a.base + tile.batch * problem.a.batch_stride;
  b += problem.b.base + tile.batch * problem.b.batch_stride;
  const Result result = result_of(&problem, tile.batch, out, addend, other, kept, alpha, beta);

  int shift = 31 - clz(across), slices = team.size >> shift, lane = team.member & (across - 1);
  int columns[PIECES];
  EACH(p, PIECES) columns[p] = min(tile.n + (p * across + lane) * PIECE, problem.n.size - PIECE);
  scalar sums[ROWS][COLUMNS];
  EACH(i, ROWS)
    EACH(j, COLUMNS) sums[i][j] = 0;
  for (int k = tile.k + (team.member >> shift); k < end; k += STEPS * slices) {
    BITS(T) left[STEPS][ROWS];
    Piece right[STEPS][PIECES];
    EACH(step, STEPS) {
      int at = min(k + step * slices, end - 1);
      EACH(p, PIECES) right[step][p] = load_piece(b + (at * problem.b.depth[0].x + columns[p]));
      EACH(i, ROWS) left[step][i] = (a + row_of_a(&problem, tile.m + i))[at * problem.a.depth[0].x];
    }
    EACH(step, STEPS)
      EACH(p, PIECES) {
        bool inside = step == 0 || k + step * slices < end;
        scalar y[PIECE];
        UNPACK(y, zero_unless(inside, right[step][p]));
        EACH(i, ROWS) {
          scalar x = JOIN(T, _decode)(ONE, left[step][i]);
          EACH(e, PIECE) sums[i][p * PIECE + e] += (inside ? x : 0) * y[e];
        }
      }
  }

  // The slices are added a row at a time. The rows move up, so that no index is computed.
  int vectors = across * COLUMNS / LANES;
  local scalar* mine = scratch + (id - lane) * COLUMNS + lane * PIECE;
  local const vec* ours = (local const vec*)(scratch + (id - team.member) * COLUMNS);
  _Pragma("nounroll") for (int row = tile.m, turn = 0; turn < ROWS; ++row, ++turn) {
#if PIECE < LANES
    EACH(j, COLUMNS) mine[j / PIECE * across * PIECE + j % PIECE] = sums[0][j];
#else
    EACH(j, COLUMNS / LANES) ((local vec*)mine)[j] = vector_of(sums[0] + j * LANES);
#endif
    EACH(i, ROWS - 1)
      EACH(j, COLUMNS) sums[i][j] = sums[i + 1][j];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = team.member; i < vectors; i += team.size) {
      vec totals = 0;
      for (int slice = 0; slice < slices; ++slice) totals += ours[slice * vectors + i];
      int n = tile.n + i * LANES;
      if (is_wanted && row < problem.m.size && n < problem.n.size)
        deliver(&problem, result, partials, tile, row, n, totals);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}
