// The steps of LSTM and GRU cells that follow their matmuls. A work-item computes one unit of one
// sample. Tensors are contiguous [batch, gates, width], and biases may be absent.
#include "common/extent.cl"
#include "common/math.cl"

typedef struct {
  uint sample, number, width;
} Unit;

INLINE Unit unit_of(uint item, Extent width) {
  Unit u;
  u.number = peel(&item, width), u.sample = item, u.width = width.size;
  return u;
}

// A unit's place in one of a tensor's gates.
INLINE long at(Unit u, int gates, int gate) {
  return ((long)u.sample * gates + gate) * u.width + u.number;
}

// An absent state is zero.
INLINE scalar state(global const BITS(T) * p, Unit u) { return p ? GET(T, p + at(u, 1, 0)) : 0; }

INLINE scalar biased(global const BITS(T) * p, global const BITS(T) * bias, Unit u, int gates,
                     int gate) {
  return GET(T, p + at(u, gates, gate)) + (bias ? GET(T, bias + gate * u.width + u.number) : 0);
}

ENTRY lstm(Extent width, uint items, IN(T, input), IN(T, hidden), IN(T, input_bias),
           IN(T, hidden_bias), IN(T, old), OUT(T, saved), OUT(T, h), OUT(T, c)) {
  if (get_global_id(0) >= items) return;
  Unit u = unit_of(get_global_id(0), width);
  scalar sums[4];
  EACH(g, 4) sums[g] = biased(input, input_bias, u, 4, g) + biased(hidden, hidden_bias, u, 4, g);
  scalar take = sigmoid(sums[0]), keep = sigmoid(sums[1]);
  scalar fresh = tanh(sums[2]), show = sigmoid(sums[3]), cell = keep * state(old, u) + take * fresh;
  PUT(T, c + at(u, 1, 0), cell), PUT(T, h + at(u, 1, 0), show * tanh(cell));
  PUT(T, saved + at(u, 4, 0), take), PUT(T, saved + at(u, 4, 1), keep);
  PUT(T, saved + at(u, 4, 2), fresh), PUT(T, saved + at(u, 4, 3), show);
}

ENTRY lstm_backward(Extent width, uint items, IN(T, dh), IN(T, dc), IN(T, old), IN(T, c),
                    IN(T, saved), OUT(T, dgates), OUT(T, dold)) {
  if (get_global_id(0) >= items) return;
  Unit u = unit_of(get_global_id(0), width);
  scalar take = GET(T, saved + at(u, 4, 0)), keep = GET(T, saved + at(u, 4, 1));
  scalar fresh = GET(T, saved + at(u, 4, 2)), show = GET(T, saved + at(u, 4, 3)),
         squashed = tanh(state(c, u));
  scalar dcell = state(dc, u) + state(dh, u) * show * (1 - squashed * squashed);
  PUT(T, dgates + at(u, 4, 0), dcell * fresh * take * (1 - take));
  PUT(T, dgates + at(u, 4, 1), dcell * state(old, u) * keep * (1 - keep));
  PUT(T, dgates + at(u, 4, 2), dcell * take * (1 - fresh * fresh));
  PUT(T, dgates + at(u, 4, 3), state(dh, u) * squashed * show * (1 - show));
  PUT(T, dold + at(u, 1, 0), dcell * keep);
}

ENTRY gru(Extent width, uint items, IN(T, input), IN(T, hidden), IN(T, input_bias),
          IN(T, hidden_bias), IN(T, old), OUT(T, saved), OUT(T, h)) {
  if (get_global_id(0) >= items) return;
  Unit u = unit_of(get_global_id(0), width);
  scalar sums[2];
  EACH(g, 2) sums[g] = biased(input, input_bias, u, 3, g) + biased(hidden, hidden_bias, u, 3, g);
  scalar recall = sigmoid(sums[0]), keep = sigmoid(sums[1]),
         memory = biased(hidden, hidden_bias, u, 3, 2);
  scalar fresh = tanh(biased(input, input_bias, u, 3, 2) + recall * memory);
  PUT(T, h + at(u, 1, 0), fresh + keep * (state(old, u) - fresh));
  PUT(T, saved + at(u, 5, 0), recall), PUT(T, saved + at(u, 5, 1), keep),
      PUT(T, saved + at(u, 5, 2), fresh);
  PUT(T, saved + at(u, 5, 3), state(old, u)), PUT(T, saved + at(u, 5, 4), memory);
}

ENTRY gru_backward(Extent width, uint items, IN(T, dh), IN(T, saved), OUT(T, dinput),
                   OUT(T, dhidden), OUT(T, dold)) {
  if (get_global_id(0) >= items) return;
  Unit u = unit_of(get_global_id(0), width);
  scalar recall = GET(T, saved + at(u, 5, 0)), keep = GET(T, saved + at(u, 5, 1));
  scalar fresh = GET(T, saved + at(u, 5, 2)),
         dfresh = state(dh, u) * (1 - keep) * (1 - fresh * fresh);
  scalar drecall = dfresh * GET(T, saved + at(u, 5, 4)) * recall * (1 - recall);
  scalar dkeep = state(dh, u) * (GET(T, saved + at(u, 5, 3)) - fresh) * keep * (1 - keep);
  PUT(T, dinput + at(u, 3, 0), drecall), PUT(T, dhidden + at(u, 3, 0), drecall);
  PUT(T, dinput + at(u, 3, 1), dkeep), PUT(T, dhidden + at(u, 3, 1), dkeep);
  PUT(T, dinput + at(u, 3, 2), dfresh), PUT(T, dhidden + at(u, 3, 2), dfresh * recall);
  PUT(T, dold + at(u, 1, 0), state(dh, u) * keep);
}
