// LoRA's matmuls. A team multiplies one row of x by PART rows of its adapter.
//
// The host defines:
//   X, WEIGHT, INDEX   the dtypes of x, of the adapters and of their indices
//   PART               1 under the gpu schedule, and many under the cpu one
#include "common/extent.cl"
#include "common/faults.cl"
#include "common/team.cl"

// With `ends`, an index serves the run of rows up to its end.
ENTRY lora(OUT(T, out), IN(X, x), IN(WEIGHT, weight), IN(INDEX, indices), IN(i64, ends),
           long out_row, long out_column, long x_row, long index_count, long adapters, long width,
           long depth, Extent parts, uint teams, int members, scalar scale, int adds,
           OUT(i64, fault)) {
  local scalar team_scratch[GROUP];
  Team team = team_of(members, team_scratch);
  uint row = min((uint)team.row, teams - 1);
  long column = peel(&row, parts) * PART, place = ends ? 0 : row;
  for (long end = ends ? index_count : 0; place < end;) {
    long middle = (place + end) / 2;
    if (ends[middle] > row)
      end = middle;
    else
      place = middle + 1;
  }
  long adapter = place < index_count ? indices[place] : -1;
  bool used = adapter != -1 && in_range(adapter, adapters, adapter, fault);
  x += row * x_row, out += row * out_row;
  weight += (used ? adapter : 0) * width * depth;
#if CPU_SCHEDULE
  for (long end = min(column + PART, width); column < end; ++column)
#endif
  {
    vec sum = 0;
    for (long i = team.member * LANES; used && i < depth; i += team.size * LANES) {
      sum += only_first(depth - i, READ(X, x + i, 1, depth - i) *
                                       READ(WEIGHT, weight + column * depth + i, 1, depth - i));
    }
    scalar product = scale * team_sum(team, sum);
    global BITS(T)* to = out + column * out_column;
    if (team.member == 0 && team.row < teams && (used || !adds))
      PUT(T, to, adds ? GET(T, to) + product : product);
  }
}
