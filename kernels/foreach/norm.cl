// Sums |x| or its square over each chunk of the first list, into the second list's tensor.
#include "common/team.cl"
#include "common/tensor_table.cl"

ENTRY foreach_norm(PARAMETERS) {
  local scalar team_scratch[GROUP];
  Team team = team_of(GROUP, team_scratch);
  FIND_CHUNK;
  FIND_TENSOR(data, 0, T)
  FIND_TENSOR(sums, 1, MATH)
  vec sum = 0;
  EACH_OWN_VECTOR(i) {
    vec x = only_first(end - i, READ(T, data + i, 1, end - i));
    sum += SQUARES ? x * x : fabs(x);
  }
  scalar total = team_sum(team, sum);
  if (team.member == 0) sums[chunk] = total;
}
