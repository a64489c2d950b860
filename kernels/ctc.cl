// A work-group walks one sample's [frame, state] lattice a frame at a time, in logarithms. Forward,
// `paths` includes a frame's own emission; backward, it holds only what follows. A work-item takes
// a vector of states at a time.
//
// Each row has a margin at either end. There, and beyond the sample's own states, `paths` stays
// minus infinity. `skips` is 0 for a state that the one two before it leads to, or else that too.
//
// The host defines:
//   BACKWARD   whether to walk from the last frame to the first
#include "common/math.cl"

// The frame and the states that a value is made from lie in this direction.
enum { TOWARDS = BACKWARD ? 1 : -1 };

INLINE vec through(global const scalar* paths, global const scalar* emitted, long at, long count) {
  return READ(T, paths + at, 1, count) + (BACKWARD ? READ(T, emitted + at, 1, count) : (vec)0);
}

INLINE vec log_of_sum(vec a, vec b, vec c) {
  vec top = maximum(maximum(a, b), c);
  top = isinf(top) ? (vec)0 : top;
  return top + log(exp(a - top) + exp(b - top) + exp(c - top));
}

ENTRY walk(OUT(T, paths), OUT(T, losses), IN(T, emitted), IN(T, skips), IN(i64, frame_counts),
           IN(i64, label_counts), long time, long room) {
  long sample = GROUP_ID, frames = frame_counts[sample];
  long states = 2 * label_counts[sample] + 1, start = sample * time * room + CTC_MARGIN;
  paths += start, emitted += start, skips += sample * room + CTC_MARGIN + (BACKWARD ? 2 : 0);
  long step = 0, t;
  do {
    t = BACKWARD ? frames - 1 - step : step;
    for (long s = get_local_id(0) * LANES; s < states && frames; s += GROUP * LANES) {
      ints own = (int)s + (ints)IOTA;
      vec sum = TO_MASK((BACKWARD ? (int)states - 1 - own : own) < 2) ? (vec)0 : (vec)-INFINITY;
      long from = (t + TOWARDS) * room + s, count = room - 2 * CTC_MARGIN - s;
      if (step) {
        vec skipping = through(paths, emitted, from + 2 * TOWARDS, count);
        sum = log_of_sum(through(paths, emitted, from, count),
                         through(paths, emitted, from + TOWARDS, count),
                         READ(T, skips + s, 1, count) == 0 ? skipping : (vec)-INFINITY);
      }
      if (!BACKWARD) sum += READ(T, emitted + t * room + s, 1, count);
      WRITE(T, paths + t * room + s, 1, states - s, sum);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
  } while (++step < frames);
  if (get_local_id(0)) return;
  losses[sample] = states == 1 ? 0 : INFINITY;
  if (!frames) return;
  long last = t * room + (BACKWARD ? 0 : states - 1);
  losses[sample] = -FIRST(log_of_sum(through(paths, emitted, last, 1),
                                     through(paths, emitted, last + TOWARDS, 1), -INFINITY));
}
