// bitsandbytes' 8-bit format, in which it keeps nested scales and optimizers' states. A level
// indexes a rising table of 256 values, and each block of levels has a scale: its largest
// magnitude. A work-item dequantizes one element, and a work-group updates one block.
//
// The host defines:
//   BLOCK       the levels that share a scale
//   RULE        for update, RULE_ADAM or another of those in arguments.h
//   QUANTIZED   for update, whether the states are levels, and not float32
//   STATE       for update, the states' dtype
#include "common/quotient.cl"
#include "common/team.cl"

ENTRY dequantize(OUT(T, out), IN(u8, levels), IN(f32, scales), IN(f32, values), long count) {
  size_t i = get_global_id(0);
  if (i >= count) return;
  PUT(T, out + i, values[levels[i]] * scales[i / BLOCK]);
}

#ifdef KERNEL_update
#define STATES (RULE == RULE_ADEMAMIX ? 3 : RULE == RULE_ADAM ? 2 : 1)
#define SHARE (BLOCK / GROUP)
#define AT(i) (i * GROUP + team.member)
// A GPU keeps a share in registers. A CPU's is a whole block, which takes minutes to compile
// unrolled.
#if SHARE <= 8
#define EACH_OWN(i) EACH(i, SHARE)
#else
#define EACH_OWN(i) _Pragma("nounroll") for (int i = 0; i < SHARE; ++i)
#endif

// The second state, which is never negative, has a table of its own.
#define TABLE(s) (tables + (QUANTIZED && s == 1) * 256)
#define OF_STATE(s, name) (s == 0 ? name##0 : s == 1 ? name##1 : name##2)

INLINE int nearest_level(local const float* table, float x) {
  int below = 0;
  EACH(bit, 8) below += table[below + (128 >> bit)] <= x ? 128 >> bit : 0;
  int above = min(below + 1, 255);
  return x > (table[below] + table[above]) * 0.5f ? above : below;
}

// Stores a block of one state, of which each member has a share.
TOGETHER void keep_state(Team team, const float share[SHARE], int length, global BITS(STATE) * to,
                         global float* scale, local const float* table) {
#if QUANTIZED
  float largest = 0;
  EACH_OWN(i) largest = fmax(largest, fabs(share[i]));
  largest = team_max(team, largest);
  if (team.member == 0) *scale = largest;
  EACH_OWN(i) {
    int level = nearest_level(table, largest > 0 ? divided_real(share[i], largest) : 0);
    if (AT(i) < length) to[AT(i)] = level;
  }
#else
  EACH_OWN(i) {
    if (AT(i) < length) to[AT(i)] = share[i];
  }
#endif
}

// Takes an optimizer's step for one block of a parameter.
ENTRY update(OUT(T, parameter), IN(T, gradient), OUT(STATE, state0), OUT(STATE, state1),
             OUT(STATE, state2), OUT(f32, scales0), OUT(f32, scales1), OUT(f32, scales2),
             IN(f32, values0), IN(f32, values1), long count, OptimizerStep step) {
  local scalar team_scratch[GROUP];
  Team team = team_of(GROUP, team_scratch);
  long start = team.row * BLOCK;
  int length = min(count - start, (long)BLOCK);
  parameter += start, gradient += start;
  BITS(T) old[SHARE], given[SHARE];
  BITS(STATE) stored[STATES][SHARE];
  EACH_OWN(i) {
    int at = min(AT(i), length - 1);
    old[i] = parameter[at], given[i] = gradient[at];
    EACH(s, STATES) stored[s][i] = OF_STATE(s, state)[start + at];
  }
  float states[3][SHARE];
  local float tables[QUANTIZED ? 512 : 1];
#if QUANTIZED
  float scales[STATES];
  EACH(s, STATES) scales[s] = OF_STATE(s, scales)[team.row];
  for (int i = team.member; i < 256; i += GROUP) {
    tables[i] = values0[i];
    if (STATES > 1) tables[256 + i] = values1[i];
  }
#endif
  // Elements past the end repeat the last, which must be read before its owner changes it.
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

  EACH_OWN(i) {
    float was[3], now[3];
    EACH(s, 3) was[s] = 0;
#if QUANTIZED
    EACH(s, STATES) was[s] = TABLE(s)[stored[s][i]] * scales[s];
#else
    EACH(s, STATES) was[s] = stored[s][i];
#endif
    float p = JOIN(T, _decode)(ONE, old[i]),
          g = JOIN(T, _decode)(ONE, given[i]) * step.gradient_scale;
    bool is_skipped = step.skips_zeros && g == 0;
    // As on CUDA, such a gradient resets its own moments rather than spoil the block's scale.
    bool is_reset = QUANTIZED && STATES > 1 && !isfinite(g);
    if (RULE == RULE_ADAM || RULE == RULE_ADEMAMIX || RULE == RULE_LION) {
      p *= 1 - step.rate * step.decay;
    } else if (step.decay > 0) {
      g += step.decay * p;
    }
    now[0] = RULE == RULE_LION
                 ? step.keep[1] * was[0] + step.take[1] * g
                 : step.keep[0] * was[0] +
                       step.take[0] * (RULE == RULE_RMSPROP || RULE == RULE_ADAGRAD ? g * g : g);
    now[1] = step.keep[1] * was[1] + step.take[1] * g * g;
    now[2] = step.keep[2] * was[2] + step.take[2] * g;
    float mean = now[0] * step.correction[0] + (RULE == RULE_ADEMAMIX ? step.alpha * now[2] : 0);
    float change = STATES > 1 ? mean / (sqrt(now[1]) * step.correction[1] + step.epsilon)
                   : RULE == RULE_MOMENTUM ? now[0]
                   : RULE == RULE_LION     ? sign(step.keep[0] * was[0] + step.take[0] * g)
                                           : g / (sqrt(now[0]) + step.epsilon);
    if (AT(i) < length && !is_skipped && !is_reset)
      PUT(T, parameter + AT(i), p - step.rate * change);
    EACH(s, STATES) states[s][i] = is_skipped ? was[s] : is_reset ? 0 : now[s];
  }

  // Mesa would not unroll a loop over the states, which holds the team's own.
#define KEEP(s)                                                                                   \
  if (s < STATES)                                                                                 \
  keep_state(team, states[s], length, OF_STATE(s, state) + start, OF_STATE(s, scales) + team.row, \
             TABLE(s))
  KEEP(0);
  KEEP(1);
  KEEP(2);
}
#endif
