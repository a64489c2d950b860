// A work-group sums one chunk of a tensor in the first list, into the second list's tensor.
//
// The host defines:
//   SQUARES   whether the terms are squares, or else magnitudes
#include "common/team.cl"
#include "common/tensor_table.cl"

ENTRY foreach_norm(Table table BUFFERS(BUFFER_PARAMETER)) {
  local scalar team_scratch[GROUP];
  Team team = team_of(GROUP, team_scratch);
  Chunk chunk = chunk_of(&table, GROUP_ID);
  global BITS(T)* data = TENSOR_OF(T, chunk, 0);
  global scalar* sums = TENSOR_OF(MATH, chunk, 1);
  vec sum = 0;
  EACH_OWN_VECTOR(i, chunk) {
    vec x = only_first(chunk.end - i, READ(T, data + i, 1, chunk.end - i));
    sum += SQUARES ? x * x : fabs(x);
  }
  scalar total = team_sum(team, sum);
  if (team.member == 0) sums[chunk.number] = total;
}
