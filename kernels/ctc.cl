// A work-group walks one sample's [frame, state] lattice a frame at a time, in logarithms. Forward,
// `paths` includes a frame's own emission; backward, it holds only what follows.
//
// The host defines:
//   BACKWARD   whether to walk from the last frame to the first
#include "common/math.cl"

#define TOWARDS (BACKWARD ? 1 : -1)  // the frame and the states that a value is made from

ENTRY walk(OUT(T, paths), OUT(T, losses), IN(T, emitted), IN(i64, classes), IN(i64, frame_counts),
           IN(i64, label_counts), long time, long room) {
  long sample = GROUP_ID, frames = frame_counts[sample];
  long states = 2 * label_counts[sample] + 1;
  paths += sample * time * room, emitted += sample * time * room;
  classes += sample * room;
#define AT(t, s) ((t) * room + (s))
#define THROUGH(t, s) \
  ((s) < 0 || (s) >= states ? -INFINITY : paths[AT(t, s)] + (BACKWARD ? emitted[AT(t, s)] : 0))
  long step = 0, t;
  do {
    t = BACKWARD ? frames - 1 - step : step;
    for (long s = get_local_id(0); s < states && frames; s += GROUP) {
      scalar sum = (BACKWARD ? states - 1 - s : s) < 2 ? 0 : -INFINITY;
      if (step) {
        long from = t + TOWARDS, far = s + 2 * TOWARDS;
        sum = log_add_exp(THROUGH(from, s), THROUGH(from, s + TOWARDS));
        // A blank may be skipped only between different labels.
        if (far >= 0 && far < states && classes[far] != classes[s])
          sum = log_add_exp(sum, THROUGH(from, far));
      }
      paths[AT(t, s)] = sum + (BACKWARD ? 0 : emitted[AT(t, s)]);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
  } while (++step < frames);
  if (get_local_id(0)) return;
  long last = BACKWARD ? 0 : states - 1;
  losses[sample] = frames        ? -log_add_exp(THROUGH(t, last), THROUGH(t, last + TOWARDS))
                   : states == 1 ? 0
                                 : INFINITY;
}
