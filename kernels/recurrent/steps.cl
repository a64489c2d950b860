// One step of a recurrent layer, with the product of its hidden state. A work-item computes a
// vector of units for SAMPLES samples. The step's tokens are `count` rows from `first` on, and
// those of the step that was computed before it are `other_count` from `other_first` on.
#include "common/extent.cl"
#include "common/math.cl"

#define LSTM (KIND == 0)
#define GRU (KIND == 1)
#define TANH (KIND == 2)

// `panels` is the weight as [units / BLOCK, width, GATES, BLOCK]. A large step has the finished
// `product` instead.
#define PARAMETERS                                                                               \
  Extent groups, Extent vectors, int width, IN(T, panels), IN(T, product), int first, int count, \
      int other_first, int other_count

// A CPU's neighbours share their weights, and a GPU's read neighbouring ones.
#define FIND_UNITS                                           \
  uint rest = get_global_id(0);                              \
  if (rest >= groups.size * vectors.size) return;            \
  uint part = peel(&rest, CPU_SCHEDULE ? groups : vectors);  \
  int first_sample = (CPU_SCHEDULE ? part : rest) * SAMPLES, \
      unit = (CPU_SCHEDULE ? rest : part) * LANES

#define AT(name, row, parts, part) (name + name##_offset + ((long)(row) * parts + part) * width)
#define TAKE(TYPE, name, row, parts, part) \
  READ(TYPE, AT(name, row, parts, part) + unit, 1, width - unit)
#define GIVE(TYPE, name, row, parts, part, x) \
  WRITE(TYPE, AT(name, row, parts, part) + unit, 1, width - unit, x)

// sums[s][g] = the sum over k of rows[s][g * gate_step + k] * weight[k][g]
INLINE void multiply(vec sums[SAMPLES][GATES], global const BITS(T) * rows[SAMPLES], int gate_step,
                     global const BITS(T) * panels, int unit, int width) {
  panels += (long)(unit / BLOCK) * width * GATES * BLOCK + unit % BLOCK;
  vec own[SAMPLES][GATES];
  EACH(i, SAMPLES * GATES) own[i / GATES][i % GATES] = 0;
#if !CPU_SCHEDULE
  _Pragma("unroll 8")
#endif
      for (long k = 0; k < width; ++k, panels += GATES * BLOCK) {
    EACH(i, SAMPLES * GATES) {
      own[i / GATES][i % GATES] +=
          GET(T, rows[i / GATES] + i % GATES * gate_step + k) * LOAD(T, panels + i % GATES * BLOCK);
    }
  }
  EACH(i, SAMPLES * GATES) sums[i / GATES][i % GATES] = own[i / GATES][i % GATES];
}

#ifdef KERNEL_step_forward
// `h` and `c` are each sample's latest state.
ENTRY step_forward(PARAMETERS, IN(T, given), IN(T, bias), IN(T, initial), OUT(T, out), OUT(T, h),
                   OUT(MATH, c), OUT(T, saved)) {
  FIND_UNITS;
  global const BITS(T) * rows[SAMPLES];
  EACH(i, SAMPLES) {
    int s = min(first_sample + i, count - 1);
    rows[i] = s < other_count ? AT(out, other_first + s, 1, 0) : AT(initial, s, 1, 0);
  }
  vec sums[SAMPLES][GATES];
  if (panels) multiply(sums, rows, 0, panels + panels_offset, unit, width);
  UP_TO(i, 0, count - first_sample, SAMPLES) {
    int s = first_sample + i, token = first + s;
    vec x[GATES], y[GATES], kept[FIELDS], old = READ(T, rows[i] + unit, 1, width - unit);
    EACH(g, GATES) {
      x[g] = TAKE(T, given, token, GATES, g);
      y[g] = panels ? sums[i][g] : TAKE(T, product, s, GATES, g);
      if (bias) y[g] += TAKE(T, bias, 0, GATES, g);
    }
#if LSTM
    vec take = sigmoid(x[0] + y[0]), keep = sigmoid(x[1] + y[1]), fresh = tanh(x[2] + y[2]);
    vec show = sigmoid(x[3] + y[3]), old_cell = TAKE(MATH, c, s, 1, 0);
    vec cell = keep * old_cell + take * fresh, state = show * tanh(cell);
    GIVE(MATH, c, s, 1, 0, cell);
    kept[0] = take, kept[1] = keep, kept[2] = fresh, kept[3] = show, kept[4] = old_cell;
#elif GRU
    vec recall = sigmoid(x[0] + y[0]), keep = sigmoid(x[1] + y[1]);
    vec fresh = tanh(x[2] + recall * y[2]), state = fresh + keep * (old - fresh);
    kept[0] = recall, kept[1] = keep, kept[2] = fresh, kept[3] = y[2];
#else
    vec state = kept[0] = TANH ? tanh(x[0] + y[0]) : maximum(x[0] + y[0], 0);
#endif
    kept[FIELDS - 1] = old;
    GIVE(T, out, token, 1, 0, state), GIVE(T, h, s, 1, 0, state);
    if (saved)
      EACH(f, FIELDS) GIVE(T, saved, token, FIELDS, f, kept[f]);
  }
}
#endif

#ifdef KERNEL_step_backward
// `dh` and `dc` carry each sample's gradients. `dhidden` is `dgiven` itself, except in a GRU.
ENTRY step_backward(PARAMETERS, IN(T, dy), IN(T, saved), OUT(T, dgiven), OUT(T, dhidden),
                    OUT(MATH, dh), OUT(MATH, dc)) {
  FIND_UNITS;
  vec sums[SAMPLES][GATES];
  if (panels && first_sample < other_count) {
    global const BITS(T) * rows[SAMPLES];
    EACH(i, SAMPLES)
      rows[i] = AT(dhidden, other_first + min(first_sample + i, other_count - 1), GATES, 0);
    multiply(sums, rows, width, panels + panels_offset, unit, width);
  }
  UP_TO(i, 0, max(count, other_count) - first_sample, SAMPLES) {
    int s = first_sample + i, token = first + s;
    vec slope = TAKE(MATH, dh, s, 1, 0);
    if (s < other_count && panels)
      EACH(g, GATES) slope += sums[i][g];
    if (s < other_count && !panels) slope += TAKE(T, product, s, 1, 0);
    if (s >= count) {
      GIVE(MATH, dh, s, 1, 0, slope);
      continue;
    }
    slope += TAKE(T, dy, token, 1, 0);
    vec kept[FIELDS], d[GATES], carried = 0;
    EACH(f, FIELDS) kept[f] = TAKE(T, saved, token, FIELDS, f);
#if LSTM
    vec take = kept[0], keep = kept[1], fresh = kept[2], show = kept[3], old_cell = kept[4];
    vec squashed = tanh(keep * old_cell + take * fresh);
    vec dcell = TAKE(MATH, dc, s, 1, 0) + slope * show * (1 - squashed * squashed);
    d[0] = dcell * fresh * take * (1 - take), d[1] = dcell * old_cell * keep * (1 - keep);
    d[2] = dcell * take * (1 - fresh * fresh), d[3] = slope * squashed * show * (1 - show);
    GIVE(MATH, dc, s, 1, 0, dcell * keep);
#elif GRU
    vec recall = kept[0], keep = kept[1], fresh = kept[2];
    d[2] = slope * (1 - keep) * (1 - fresh * fresh);
    d[0] = d[2] * kept[3] * recall * (1 - recall);
    d[1] = slope * (kept[4] - fresh) * keep * (1 - keep);
    EACH(g, GATES) GIVE(T, dhidden, token, GATES, g, g == 2 ? d[2] * recall : d[g]);
    carried = slope * keep;
#else
    d[0] = TANH ? slope * (1 - kept[0] * kept[0]) : kept[0] <= 0 ? (vec)0 : slope;
#endif
    EACH(g, GATES) GIVE(T, dgiven, token, GATES, g, d[g]);
    GIVE(MATH, dh, s, 1, 0, carried);
  }
}
#endif
