// A few rows of x times a packed weight, under the gpu schedule, which is bound by reading it.
//
// A team multiplies ROWS rows by four columns. In a turn, its members load neighbouring pieces of
// each column's levels, of up to 16 bytes, and use them in STEPS steps of eight. The format gives:
//   load_levels(), decode_step()   The second decodes a piece's first step.
//   next_step()                    Moves the next step there, so that no index is computed.
//   place_of(piece, step, part)    Where one of the 8 / PIECE pieces of x for a step starts.
//   load_scales(), SHARING_STEPS   So many steps have one scale, which is applied to their sum.
//
// The host defines:
//   ROWS   the rows for one team
#include "common/piece.cl"
#include "common/team.cl"
#include "packed/weight.cl"

// The steps whose x is loaded together. That of several rows would fill the registers.
enum { AHEAD = ROWS == 1 ? STEPS : 1, SUMMED = SHARING_STEPS < AHEAD ? SHARING_STEPS : AHEAD };

INLINE scalar add_products(scalar sum, const scalar x[8], float8 y) {
  return sum + x[0] * y.s0 + x[1] * y.s1 + x[2] * y.s2 + x[3] * y.s3 + x[4] * y.s4 + x[5] * y.s5 +
         x[6] * y.s6 + x[7] * y.s7;
}

ENTRY few_rows(IN(u8, levels), IN(SCALES, scales), IN(f32, values), IN(u8, scale_levels),
               IN(f32, scale_values), IN(f32, scale_mean), int width, int depth, int block_shift,
               OUT(T, out), IN(T, x), IN(T, bias), int rows, Extent row_tiles, uint tiles,
               int members, uint low_halves) {
  local vec scratch[ROWS * GROUP];
  local scalar team_scratch[GROUP];
  Team team = team_of(members, team_scratch);
  local float table_room[16];
  Weight weight = {levels,     scales, scale_levels, scale_values,
                   scale_mean, width,  depth,        block_shift};
  Table table = load_table(values, table_room);
  // A team past the last tile keeps its group company at the barriers, and does nothing else.
  bool is_wanted = team.row < tiles;
  uint tile = min((uint)team.row, tiles - 1), pieces = is_wanted ? (uint)depth / (8 * STEPS) : 0;
  int row = peel(&tile, row_tiles) * ROWS, n = tile * COLUMNS;
  vec sums[ROWS];
  EACH(r, ROWS) sums[r] = 0;
  for (uint piece = team.member; piece < pieces; piece += team.size) {
    uint4 pending[COLUMNS];
    EACH(j, COLUMNS) pending[j] = load_levels(weight, column_of(weight, n + j), piece);
    Scales found[AHEAD / SUMMED];
    _Pragma("nounroll") for (uint first = 0; first < STEPS; first += AHEAD) {
      // Rows past the last repeat it, and are not stored.
      Piece given[AHEAD][ROWS][8 / PIECE];
      EACH(r, ROWS) {
        global const BITS(T)* from = x + min(row + r, rows - 1) * depth + place_of(piece, first, 0);
        EACH(step, AHEAD)
          EACH(part, 8 / PIECE) given[step][r][part] = load_piece(from + place_of(0, step, part));
      }
      if (first % SHARING_STEPS == 0) {
        EACH(i, AHEAD / SUMMED)
          found[i] = load_scales(weight, n, place_of(piece, first + i * SUMMED, 0));
      }
      ISSUE_LOADS;

      EACH(i, AHEAD / SUMMED) {
        scalar dots[ROWS][COLUMNS], totals[ROWS];
        EACH(r, ROWS) {
          totals[r] = 0;
          EACH(j, COLUMNS) dots[r][j] = 0;
        }
        EACH(step, SUMMED) {
          scalar eight[ROWS][8];
          EACH(r, ROWS)
            EACH(part, 8 / PIECE) {
              scalar numbers[PIECE];
              UNPACK(numbers, given[i * SUMMED + step][r][part]);
              EACH(e, PIECE) totals[r] += eight[r][part * PIECE + e] = numbers[e];
            }
          EACH(j, COLUMNS) {
            float8 decoded = decode_step(pending[j], table, low_halves);
            pending[j] = next_step(pending[j]);
            EACH(r, ROWS) dots[r][j] = add_products(dots[r][j], eight[r], decoded);
          }
        }
        EACH(r, ROWS) {
          sums[r] += found[i].factors * (vec)(dots[r][0], dots[r][1], dots[r][2], dots[r][3]);
          if (HAS_ZEROS) sums[r] += found[i].zeros * totals[r];
        }
      }
    }
  }

  vec totals = sums[0];
#if ROWS > 1
  // The team divides into a smaller one for each row.
  int id = get_local_id(0), leader = id - team.member;
  EACH(r, ROWS) scratch[r * GROUP + id] = sums[r];
  barrier(CLK_LOCAL_MEM_FENCE);
  int own = team.member * ROWS >> (31 - clz(team.size));
  team.size /= ROWS, team.member &= team.size - 1;
  row += own, totals = 0;
  EACH(i, ROWS) totals += scratch[own * GROUP + leader + i * team.size + team.member];
#endif
  totals = team_lane_sums(team, totals, scratch);
  if (team.member == 0 && is_wanted && row < rows)
    finish(weight, out + (long)row * width, bias, n, mended(weight, x + row * depth, n, totals));
}
