// Merges the results for the parts that the other tokens were cut into.
#include "attention/problem.cl"

enum { STEPS = CPU_SCHEDULE ? 1 : 4 };  // parts that are loaded together

INLINE scalar factor_for(scalar own, scalar top) {
  return FIRST(exp_of_negative(own - offset_for(top)));
}

// An item is one vector of one query's result. A work-group has several slices, which share out the
// parts of the same items.
ENTRY merge_parts(AttentionLayout problem, OUT(T, out), OUT(MATH, logsumexp), int parts,
                  IN(MATH, results), uint items, int slices) {
  uint id = get_local_id(0), across = GROUP >> (31 - clz(slices)), slice = id >> (31 - clz(across));
  uint given = GROUP_ID * across + (id & (across - 1)), item = min(given, items - 1);
  uint row = item / VALUE_VECTORS, d = item % VALUE_VECTORS * LANES;
  results += (long)row * parts * RESULT_SIZE;
  scalar top = LOWEST, total = 0;
  vec sum = 0;
  for (int first = slice; first < parts; first += STEPS * slices) {
    vec sums[STEPS];
    float2 ends[STEPS];
    UNROLL for (int i = 0; i < STEPS; ++i) {
      global const scalar* part = results + (long)min(first + i * slices, parts - 1) * RESULT_SIZE;
      sums[i] = LOAD(MATH, part + d);
      ends[i] = *(global const float2*)(part + VALUE_VECTORS * LANES);
    }
    scalar before = top;
    UNROLL for (int i = 0; i < STEPS; ++i) {
      if (first + i * slices >= parts) sums[i] = 0, ends[i] = (float2)(LOWEST, 0);
      top = fmax(top, ends[i].x);
    }
    scalar kept = factor_for(before, top);
    sum *= kept, total *= kept;
    UNROLL for (int i = 0; i < STEPS; ++i) {
      scalar factor = factor_for(ends[i].x, top);
      sum += factor * sums[i], total += factor * ends[i].y;
    }
  }
#if !CPU_SCHEDULE
  local vec slice_sums[GROUP];
  local scalar tops[GROUP], totals[GROUP];
  slice_sums[id] = sum, tops[id] = top, totals[id] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (slice > 0 || given >= items) return;
  for (uint i = id; i < GROUP; i += across) top = fmax(top, tops[i]);
  sum = 0, total = 0;
  for (uint i = id; i < GROUP; i += across) {
    scalar factor = factor_for(tops[i], top);
    sum += factor * slice_sums[i], total += factor * totals[i];
  }
#endif
  uint query = row % problem.queries, pair = row / problem.queries;
  out += start_of(&problem, problem.out, pair, false);
  logsumexp += (long)pair * problem.queries;
  WRITE(T, out + query * problem.out.token + d, 1, VALUE_WIDTH - d,
        total == 0 ? (vec)0 : sum / total);
  if (d == 0) put_logsumexp(&problem, logsumexp + query, top, total);
}

// Adds up the splits of gradients.cl. An item is four elements of one key's two gradients, of
// which one may be absent.
ENTRY merge_key_gradients(AttentionLayout problem, GradientStrides strides, IN(MATH, unfinished),
                          int splits, scalar key_factor, scalar value_factor, OUT(T, dk),
                          OUT(T, dv), uint items) {
  enum { KEY_VECTORS = (WIDTH + LANES - 1) / LANES, VECTORS = KEY_VECTORS + VALUE_VECTORS };
  uint item = get_global_id(0), row = item / VECTORS, d = item % VECTORS * LANES;
  if (item >= items || !(d < KEY_VECTORS * LANES ? dk : dv)) return;
  unfinished += (long)row * splits * VECTORS * LANES + d;
  vec sum = 0;
  _Pragma("unroll 4") for (int i = 0; i < splits; ++i) {
    sum += LOAD(MATH, unfinished + i * VECTORS * LANES);
  }
  uint key = row % problem.keys, pair = row / problem.keys * problem.group.size;
  if (d < KEY_VECTORS * LANES) {
    dk += start_of(&problem, strides.dk, pair, true) + key * strides.dk.token;
    WRITE(T, dk + d, 1, WIDTH - d, sum * key_factor);
  } else {
    d -= KEY_VECTORS * LANES;
    dv += start_of(&problem, strides.dv, pair, true) + key * strides.dv.token;
    WRITE(T, dv + d, 1, VALUE_WIDTH - d, sum * value_factor);
  }
}
