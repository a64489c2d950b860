// FlashAttention's backward pass for CPUs; see panels.cl. As in gradients.cl, both kernels
// recompute the weights, and the first leaves `statistics` for the second. Each head has three rows
// there: what to subtract from each query's scores, the mean of its weights' gradients, and its
// excess.
#include "attention/panels.cl"

INLINE Philox saved_state(global const long* saved, scalar keep) {
  Philox state = {keep < 1 ? saved[0] : 0, keep < 1 ? saved[1] : 0};
  return state;
}

// Each own query's dot product of its result with that result's gradient.
INLINE void find_means(scalar* means, global const BITS(T) * out, long out_stride,
                       global const BITS(T) * grad, long grad_stride, int count) {
  for (int i = 0; i < count; ++i, out += out_stride, grad += grad_stride) {
    vec sum = 0;
    for (int d = 0, left = VALUE_WIDTH; left > 0; d += LANES, left -= LANES)
      sum += BELOW(left) ? READ(T, out + d, 1, left) * READ(T, grad + d, 1, left) : (vec)0;
    means[i] = lane_sum(sum);
  }
}

// A work-item's own tokens are queries.
ENTRY attention_query_gradient(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v),
                               IN(BIAS, bias), OUT(T, out), OUT(MATH, logsumexp), scalar scale,
                               GradientStrides strides, IN(T, grad), OUT(MATH, statistics),
                               scalar keep, IN(i64, saved), Extent blocks, OUT(T, dq),
                               local vec* queries, GIVEN_PARAMETERS) {
  const Extras given = GIVEN_VALUES;
  local vec *grads = queries + PANELS * 2 * WIDTH, *sums = grads + PANELS * 2 * VALUE_WIDTH;
  local vec *scores = sums + PANELS * 2 * WIDTH, *slopes = scores + 2 * STREAM;
  local vec *keys = slopes + 2 * STREAM, *values = keys + STREAM * PADDED(WIDTH) / 8;
  const Place place = place_of(&problem, &given, get_global_id(0), blocks, OWN, 1, false);
  if (place.count < 1) return;
  int count = min(place.count, (int)OWN), panels = (count + 15) / 16;
  long first = place.first_query + place.first, row = (long)place.pair * problem.queries + first;
  q += start_of(&problem, problem.q, place.pair, false) + first * problem.q.token;
  k += start_of(&problem, problem.k, place.pair, true);
  v += start_of(&problem, problem.v, place.pair, true);
  out += start_of(&problem, problem.out, place.pair, false) + first * problem.out.token;
  grad += start_of(&problem, strides.grad, place.pair, false) + first * strides.grad.token;
  dq += start_of(&problem, strides.dq, place.pair, false) + first * strides.dq.token;
  statistics += 3L * place.pair * problem.queries + first;
  if (bias) bias += start_of(&problem, problem.bias, place.pair, false);
  const Philox state = saved_state(saved, keep);

  read_own(queries, q, problem.q.token, count, WIDTH, scale);
  read_own(grads, grad, strides.grad.token, count, VALUE_WIDTH, 1);
  scalar means[OWN] = {0};
  find_means(means, out, problem.out.token, grad, strides.grad.token, count);
  for (int i = 0; EXTRA_GRADIENT && i < count; ++i)
    means[i] -= extra_slope(&problem, &given, row + i);
  vec top[PANELS][2], total[PANELS][2];
  for (int i = 0; i < 2 * panels; ++i) {
    int at = min(8 * i, count - 1);
    top[i / 2][i % 2] =
        MODIFIES ? LOWEST : READ(MATH, logsumexp + row + at, 1, count - at) / problem.unit;
    total[i / 2][i % 2] = 0;
  }
  for (int i = 0; i < 2 * panels * WIDTH; ++i) sums[i] = 0;
  ints ignored = 0;

  const Walk walk = walk_of(&problem, &given, &place, 0, OWN, STREAM, false);
  for (uint number = 0; number < walk.turns; ++number) {
    const Turn turn = turn_at(&given, &place, &walk, number, STREAM, false);
    read_turn(keys, k, problem.k.token, turn, WIDTH, 1);
    read_turn(values, v, problem.v.token, turn, VALUE_WIDTH, 1);
    for (int panel = 0; panel < panels; ++panel) {
      const Meeting met = meeting_of(&problem, &given, &ignored, &place, 0, turn, panel, false);
      if (met.count < 1) continue;
      local const vec* seen_keys = keys + met.skipped * PADDED(WIDTH) / 8;
      score_keys(scores, seen_keys, queries + panel * 2 * WIDTH, met.count);
      score_values(slopes, values + met.skipped * PADDED(VALUE_WIDTH) / 8,
                   grads + panel * 2 * VALUE_WIDTH, met.count);
      hide(scores, &problem, &given, &met, bias, &ignored);
      if (keep < 1) drop(slopes, 0, &problem, &met, state, keep);
      vec mean[2] = {vload8(2 * panel, means), vload8(2 * panel + 1, means)};
      vec shrink[2] = {(vec)1, (vec)1};
      for (int i = 0; MODIFIES && i < met.count; ++i) {
        EACH(side, 2) {
          vec score = scores[2 * i + side];
          Spot at = spot_in(&met, i, side);
          slopes[2 * i + side] =
              (slopes[2 * i + side] - mean[side]) * slope_of_score_mod(&given, score, at);
          scores[2 * i + side] = after_score_mod(&given, score, at, &ignored);
        }
      }
      if (MODIFIES) raise_tops(top[panel], shrink, scores, met.count);
      weigh(scores, met.count, top[panel], shrink, total[panel]);
      for (int i = 0; i < met.count; ++i) {
        EACH(side, 2) scores[2 * i + side] *= slopes[2 * i + side] - (MODIFIES ? 0 : mean[side]);
      }
      gather_keys(sums + panel * 2 * WIDTH, shrink, seen_keys, scores, met.count);
    }
  }

  for (int i = 0; 8 * i < count; ++i) {
    vec offset = offset_for(top[i / 2][i % 2]), sum = total[i / 2][i % 2];
    vec rest = ((ints)-MODIFIES || (bias ? IS_COARSE(offset) : (ints)0)) && sum > 0 ? sum : (vec)1;
    global scalar* to = statistics + 8 * i;
    WRITE(MATH, to, 1, count - 8 * i, offset);
    WRITE(MATH, to + problem.queries, 1, count - 8 * i, vload8(i, means));
    WRITE(MATH, to + 2L * problem.queries, 1, count - 8 * i, log(rest));
    write_own(dq, strides.dq.token, count, WIDTH, sums, i, scale / rest);
  }
}

// A work-item's own tokens are keys. It meets the queries of each head that shares them.
ENTRY attention_key_gradient(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v), IN(BIAS, bias),
                             OUT(T, out), OUT(MATH, logsumexp), scalar scale,
                             GradientStrides strides, IN(T, grad), IN(MATH, statistics),
                             scalar keep, IN(i64, saved), Extent blocks, OUT(T, dk), OUT(T, dv),
                             local vec* keys, GIVEN_PARAMETERS) {
  const Extras given = GIVEN_VALUES;
  local vec *values = keys + PANELS * 2 * WIDTH, *key_sums = values + PANELS * 2 * VALUE_WIDTH;
  local vec* value_sums = key_sums + PANELS * 2 * WIDTH;
  local vec *weights = value_sums + PANELS * 2 * VALUE_WIDTH, *slopes = weights + 2 * STREAM;
  local vec *dropped = slopes + 2 * STREAM, *queries = dropped + 2 * STREAM;
  local vec* grads = queries + STREAM * PADDED(WIDTH) / 8;
  const Place place =
      place_of(&problem, &given, get_global_id(0), blocks, OWN, problem.group.size, true);
  if (place.count < 1) return;
  int count = min(place.count, (int)OWN), panels = (count + 15) / 16;
  long first = place.first_key + place.first;
  q += start_of(&problem, problem.q, place.pair, false);
  k += start_of(&problem, problem.k, place.pair, true) + first * problem.k.token;
  v += start_of(&problem, problem.v, place.pair, true) + first * problem.v.token;
  grad += start_of(&problem, strides.grad, place.pair, false);
  dk += start_of(&problem, strides.dk, place.pair, true) + first * strides.dk.token;
  dv += start_of(&problem, strides.dv, place.pair, true) + first * strides.dv.token;
  if (bias) bias += start_of(&problem, problem.bias, place.pair, false);
  const Philox state = saved_state(saved, keep);

  read_own(keys, k, problem.k.token, count, WIDTH, 1);
  read_own(values, v, problem.v.token, count, VALUE_WIDTH, 1);
  for (int i = 0; i < 2 * panels * WIDTH; ++i) key_sums[i] = 0;
  for (int i = 0; i < 2 * panels * VALUE_WIDTH; ++i) value_sums[i] = 0;
  const vec whole[2] = {(vec)1, (vec)1};
  ints ignored = 0;

  for (int head = 0; head < problem.group.size; ++head) {
    const Walk walk = walk_of(&problem, &given, &place, head, OWN, STREAM, true);
    for (uint number = 0; number < walk.turns; ++number) {
      const Turn turn = turn_at(&given, &place, &walk, number, STREAM, true);
      // The queries are scaled, so that the scores have the bits of the other passes.
      read_turn(queries, q + head * problem.q.head, problem.q.token, turn, WIDTH, scale);
      read_turn(grads, grad + head * strides.grad.head, strides.grad.token, turn, VALUE_WIDTH, 1);
      for (int panel = 0; panel < panels; ++panel) {
        const Meeting met = meeting_of(&problem, &given, &ignored, &place, head, turn, panel, true);
        if (met.count < 1) continue;
        local const vec* seen_queries = queries + met.skipped * PADDED(WIDTH) / 8;
        local const vec* seen_grads = grads + met.skipped * PADDED(VALUE_WIDTH) / 8;
        score_keys(weights, seen_queries, keys + panel * 2 * WIDTH, met.count);
        score_values(slopes, seen_grads, values + panel * 2 * VALUE_WIDTH, met.count);
        hide(weights, &problem, &given, &met, bias ? bias + head * problem.bias.head : 0, &ignored);
        if (keep < 1) {
          for (int i = 0; i < 2 * met.count; ++i) dropped[i] = 1;
          drop(slopes, dropped, &problem, &met, state, keep);
        }
        global const scalar* offsets =
            statistics + 3L * (place.pair + head) * problem.queries + met.token + turn.moved;
        for (int i = 0; i < met.count; ++i) {
          scalar offset = offsets[i], mean = offsets[problem.queries + i];
          scalar excess = offsets[2L * problem.queries + i];
          EACH(side, 2) {
            vec score = weights[2 * i + side];
            Spot at = spot_in(&met, i, side);
            vec weight =
                exp_of_negative(after_score_mod(&given, score, at, &ignored) - offset - excess);
            slopes[2 * i + side] =
                weight * (slopes[2 * i + side] - mean) * slope_of_score_mod(&given, score, at);
            weights[2 * i + side] = weight;
          }
        }
        for (int i = 0; keep < 1 && i < 2 * met.count; ++i) weights[i] *= dropped[i];
        gather_values(value_sums + panel * 2 * VALUE_WIDTH, whole, seen_grads, weights, met.count);
        gather_keys(key_sums + panel * 2 * WIDTH, whole, seen_queries, slopes, met.count);
      }
    }
  }

  for (int i = 0; 8 * i < count; ++i) {
    write_own(dk, strides.dk.token, count, WIDTH, key_sums, i, 1);
    write_own(dv, strides.dv.token, count, VALUE_WIDTH, value_sums, i, 1);
  }
}
