// One step of a recurrent layer, with the matmul of its hidden state. A work-item computes a
// vector of units for SAMPLES samples. The step's tokens are `count` rows from `first` on, and
// those of the step that was computed before it are `other_count` from `other_first` on.
// `panels` is the weight as [units / BLOCK, width, GATES, BLOCK]. A large step has the finished
// `product` instead, or the `splits` that add up to it.
//
// The host defines:
//   LSTM, GRU, TANH   whether the layer is of that kind; if it is of none, it has a ReLU
//   GATES             how many gates that kind has
//   FIELDS            how many numbers a unit saves for the backward pass
//   SAMPLES           the samples for one work-item
//   BLOCK             the units in one panel
#include "common/extent.cl"
#include "common/math.cl"

// A work-item's `count` units from `first` on, of the `width` in a row, and its first sample.
typedef struct {
  int first, count, width, first_sample;
} Units;

// A CPU's neighbours share their weights, and a GPU's read neighbouring ones.
INLINE Units units_of(uint item, Extent groups, Extent vectors, int width) {
  uint part = CPU_SCHEDULE ? peel(&item, groups) : peel(&item, vectors);
  Units u;
  u.first = (CPU_SCHEDULE ? item : part) * LANES, u.count = width - u.first, u.width = width;
  u.first_sample = (CPU_SCHEDULE ? part : item) * SAMPLES;
  return u;
}

// Their place in a tensor of the shape [rows, parts, width].
INLINE long at(Units u, long row, int parts, int part) {
  return (row * parts + part) * u.width + u.first;
}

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

// The units' values in each part of row `s` of a product that is [rows, parts, width].
INLINE void read_product(vec values[GATES], global const BITS(T) * product,
                         global const scalar* splits, int split_count, Units u, int rows, int s,
                         int parts) {
  if (CPU_SCHEDULE || !splits) {
    UP_TO(g, 0, parts, GATES) values[g] = READ(T, product + at(u, s, parts, g), 1, u.count);
    return;
  }
  long pitch = (parts * u.width + 3) / 4 * 4;
  EACH(g, GATES) values[g] = 0;
  for (int i = 0; i < split_count; ++i) {
    global const scalar* row = splits + (i * rows + s) * pitch;
    UP_TO(g, 0, parts, GATES) values[g] += READ(MATH, row + at(u, 0, parts, g), 1, u.count);
  }
}

// `h` and `c` are each sample's latest state.
ENTRY step_forward(Extent groups, Extent vectors, int width, IN(T, panels), IN(T, product),
                   IN(MATH, splits), int split_count, int first, int count, int other_first,
                   int other_count, IN(T, given), IN(T, bias), IN(T, initial), OUT(T, out),
                   OUT(T, h), OUT(MATH, c), OUT(T, saved)) {
  if (get_global_id(0) >= groups.size * vectors.size) return;
  Units u = units_of(get_global_id(0), groups, vectors, width);
  global const BITS(T) * rows[SAMPLES];
  EACH(i, SAMPLES) {
    int s = min(u.first_sample + i, count - 1);
    rows[i] = s < other_count ? out + (long)(other_first + s) * width : initial + (long)s * width;
  }
  vec sums[SAMPLES][GATES];
  if (panels) multiply(sums, rows, 0, panels, u.first, width);
  UP_TO(i, 0, count - u.first_sample, SAMPLES) {
    int s = u.first_sample + i, token = first + s;
    vec x[GATES], y[GATES], kept[FIELDS], old = READ(T, rows[i] + u.first, 1, u.count);
    if (!panels) read_product(y, product, splits, split_count, u, count, s, GATES);
    EACH(g, GATES) {
      x[g] = READ(T, given + at(u, token, GATES, g), 1, u.count);
      if (panels) y[g] = sums[i][g];
      if (bias) y[g] += READ(T, bias + at(u, 0, GATES, g), 1, u.count);
    }
#if LSTM
    vec take = sigmoid(x[0] + y[0]), keep = sigmoid(x[1] + y[1]), fresh = tanh(x[2] + y[2]);
    vec show = sigmoid(x[3] + y[3]), old_cell = READ(MATH, c + at(u, s, 1, 0), 1, u.count);
    vec cell = keep * old_cell + take * fresh, state = show * tanh(cell);
    WRITE(MATH, c + at(u, s, 1, 0), 1, u.count, cell);
    kept[0] = take, kept[1] = keep, kept[2] = fresh, kept[3] = show, kept[4] = old_cell;
#elif GRU
    vec recall = sigmoid(x[0] + y[0]), keep = sigmoid(x[1] + y[1]);
    vec fresh = tanh(x[2] + recall * y[2]), state = fresh + keep * (old - fresh);
    kept[0] = recall, kept[1] = keep, kept[2] = fresh, kept[3] = y[2];
#else
    vec state = kept[0] = TANH ? tanh(x[0] + y[0]) : maximum(x[0] + y[0], 0);
#endif
    kept[FIELDS - 1] = old;
    WRITE(T, out + at(u, token, 1, 0), 1, u.count, state),
        WRITE(T, h + at(u, s, 1, 0), 1, u.count, state);
    if (saved)
      EACH(f, FIELDS) WRITE(T, saved + at(u, token, FIELDS, f), 1, u.count, kept[f]);
  }
}

// `dh` and `dc` carry each sample's gradients. `dhidden` is `dgiven` itself, except in a GRU.
ENTRY step_backward(Extent groups, Extent vectors, int width, IN(T, panels), IN(T, product),
                    IN(MATH, splits), int split_count, int first, int count, int other_first,
                    int other_count, IN(T, dy), IN(T, saved), OUT(T, dgiven), OUT(T, dhidden),
                    OUT(MATH, dh), OUT(MATH, dc)) {
  if (get_global_id(0) >= groups.size * vectors.size) return;
  Units u = units_of(get_global_id(0), groups, vectors, width);
  vec sums[SAMPLES][GATES];
  if (panels && u.first_sample < other_count) {
    global const BITS(T) * rows[SAMPLES];
    EACH(i, SAMPLES)
      rows[i] =
          dhidden + (long)(other_first + min(u.first_sample + i, other_count - 1)) * GATES * width;
    multiply(sums, rows, width, panels, u.first, width);
  }
  UP_TO(i, 0, max(count, other_count) - u.first_sample, SAMPLES) {
    int s = u.first_sample + i, token = first + s;
    vec slope = READ(MATH, dh + at(u, s, 1, 0), 1, u.count);
    if (s < other_count && panels)
      EACH(g, GATES) slope += sums[i][g];
    if (s < other_count && !panels) {
      vec later[GATES];
      read_product(later, product, splits, split_count, u, other_count, s, 1);
      slope += later[0];
    }
    if (s >= count) {
      WRITE(MATH, dh + at(u, s, 1, 0), 1, u.count, slope);
      continue;
    }
    slope += READ(T, dy + at(u, token, 1, 0), 1, u.count);
    vec kept[FIELDS], d[GATES], carried = 0;
    EACH(f, FIELDS) kept[f] = READ(T, saved + at(u, token, FIELDS, f), 1, u.count);
#if LSTM
    vec take = kept[0], keep = kept[1], fresh = kept[2], show = kept[3], old_cell = kept[4];
    vec squashed = tanh(keep * old_cell + take * fresh);
    vec dcell =
        READ(MATH, dc + at(u, s, 1, 0), 1, u.count) + slope * show * (1 - squashed * squashed);
    d[0] = dcell * fresh * take * (1 - take), d[1] = dcell * old_cell * keep * (1 - keep);
    d[2] = dcell * take * (1 - fresh * fresh), d[3] = slope * squashed * show * (1 - show);
    WRITE(MATH, dc + at(u, s, 1, 0), 1, u.count, dcell * keep);
#elif GRU
    vec recall = kept[0], keep = kept[1], fresh = kept[2];
    d[2] = slope * (1 - keep) * (1 - fresh * fresh);
    d[0] = d[2] * kept[3] * recall * (1 - recall);
    d[1] = slope * (kept[4] - fresh) * keep * (1 - keep);
    EACH(g, GATES)
      WRITE(T, dhidden + at(u, token, GATES, g), 1, u.count, g == 2 ? d[2] * recall : d[g]);
    carried = slope * keep;
#else
    d[0] = TANH ? slope * (1 - kept[0] * kept[0]) : kept[0] <= 0 ? (vec)0 : slope;
#endif
    EACH(g, GATES) WRITE(T, dgiven + at(u, token, GATES, g), 1, u.count, d[g]);
    WRITE(MATH, dh + at(u, s, 1, 0), 1, u.count, carried);
  }
}
