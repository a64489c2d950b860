// The steps of LSTM and GRU cells that follow their products. A work-item computes one unit of one
// sample. Tensors are contiguous [batch, gates, width], and biases may be absent.
#include "common/extent.cl"
#include "common/math.cl"

#define START                                  \
  uint item = get_global_id(0), sample = item; \
  uint unit = peel(&sample, width)
#define AT(name, gates, gate) \
  (name + name##_offset + ((long)sample * gates + gate) * width.size + unit)
#define STATE(name) (name ? GET(T, AT(name, 1, 0)) : 0)
#define BIASED(name, gates, gate)  \
  (GET(T, AT(name, gates, gate)) + \
   (name##_bias ? GET(T, name##_bias + name##_bias_offset + gate * width.size + unit) : 0))
#define BOTH(gates, gate) (BIASED(input, gates, gate) + BIASED(hidden, gates, gate))
#define FORWARD_PARAMETERS                                                                      \
  Extent width, uint items, IN(T, input), IN(T, hidden), IN(T, input_bias), IN(T, hidden_bias), \
      IN(T, old), OUT(T, saved), OUT(T, h)

#ifdef KERNEL_lstm
ENTRY lstm(FORWARD_PARAMETERS, OUT(T, c)) {
  if (get_global_id(0) >= items) return;
  START;
  scalar take = sigmoid(BOTH(4, 0)), keep = sigmoid(BOTH(4, 1));
  scalar fresh = tanh(BOTH(4, 2)), show = sigmoid(BOTH(4, 3)),
         cell = keep * STATE(old) + take * fresh;
  PUT(T, AT(c, 1, 0), cell), PUT(T, AT(h, 1, 0), show * tanh(cell));
  PUT(T, AT(saved, 4, 0), take), PUT(T, AT(saved, 4, 1), keep);
  PUT(T, AT(saved, 4, 2), fresh), PUT(T, AT(saved, 4, 3), show);
}
#endif

#ifdef KERNEL_lstm_backward
ENTRY lstm_backward(Extent width, uint items, IN(T, dh), IN(T, dc), IN(T, old), IN(T, c),
                    IN(T, saved), OUT(T, dgates), OUT(T, dold)) {
  if (get_global_id(0) >= items) return;
  START;
  scalar take = GET(T, AT(saved, 4, 0)), keep = GET(T, AT(saved, 4, 1));
  scalar fresh = GET(T, AT(saved, 4, 2)), show = GET(T, AT(saved, 4, 3)), squashed = tanh(STATE(c));
  scalar dcell = STATE(dc) + STATE(dh) * show * (1 - squashed * squashed);
  PUT(T, AT(dgates, 4, 0), dcell * fresh * take * (1 - take));
  PUT(T, AT(dgates, 4, 1), dcell * STATE(old) * keep * (1 - keep));
  PUT(T, AT(dgates, 4, 2), dcell * take * (1 - fresh * fresh));
  PUT(T, AT(dgates, 4, 3), STATE(dh) * squashed * show * (1 - show));
  PUT(T, AT(dold, 1, 0), dcell * keep);
}
#endif

#ifdef KERNEL_gru
ENTRY gru(FORWARD_PARAMETERS) {
  if (get_global_id(0) >= items) return;
  START;
  scalar recall = sigmoid(BOTH(3, 0)), keep = sigmoid(BOTH(3, 1)), memory = BIASED(hidden, 3, 2);
  scalar fresh = tanh(BIASED(input, 3, 2) + recall * memory);
  PUT(T, AT(h, 1, 0), fresh + keep * (STATE(old) - fresh));
  PUT(T, AT(saved, 5, 0), recall), PUT(T, AT(saved, 5, 1), keep), PUT(T, AT(saved, 5, 2), fresh);
  PUT(T, AT(saved, 5, 3), STATE(old)), PUT(T, AT(saved, 5, 4), memory);
}
#endif

#ifdef KERNEL_gru_backward
ENTRY gru_backward(Extent width, uint items, IN(T, dh), IN(T, saved), OUT(T, dinput),
                   OUT(T, dhidden), OUT(T, dold)) {
  if (get_global_id(0) >= items) return;
  START;
  scalar recall = GET(T, AT(saved, 5, 0)), keep = GET(T, AT(saved, 5, 1));
  scalar fresh = GET(T, AT(saved, 5, 2)), dfresh = STATE(dh) * (1 - keep) * (1 - fresh * fresh);
  scalar drecall = dfresh * GET(T, AT(saved, 5, 4)) * recall * (1 - recall);
  scalar dkeep = STATE(dh) * (GET(T, AT(saved, 5, 3)) - fresh) * keep * (1 - keep);
  PUT(T, AT(dinput, 3, 0), drecall), PUT(T, AT(dhidden, 3, 0), drecall);
  PUT(T, AT(dinput, 3, 1), dkeep), PUT(T, AT(dhidden, 3, 1), dkeep);
  PUT(T, AT(dinput, 3, 2), dfresh), PUT(T, AT(dhidden, 3, 2), dfresh * recall);
  PUT(T, AT(dold, 1, 0), STATE(dh) * keep);
}
#endif
