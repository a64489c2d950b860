// Products with a single row and a large batch: depthwise convolution, whose batch is the channels.
// Finding a pixel costs more than using it, so each place that is found serves several sums.
//
// A vector's lanes are neighbouring channels if those are stored last (ACROSS), and else
// neighbouring pixels. GPUs take one lane, and their neighbouring work-items play that part.
#include "common/team.cl"
#include "gemm/problem.cl"

#define CHANNEL_LANES (ACROSS ? LANES : 1)
#define PIXEL_LANES (ACROSS ? 1 : LANES)

// The places of a vector of indices, by component. Those past `end` repeat the last.
INLINE Places places_from(const Axis* axis, const int4* steps, int4 origin, int first, int end) {
  return places_of(axis, steps, origin, min(first + (ints)IOTA * !ACROSS, end - 1));
}

// Where one vector of an operand lies, apart from its channel.
typedef struct {
  ints offsets;
  mask inside;
  bool dense;
} Spot;

INLINE Spot spot_at(const Operand* operand, Places places, int4 shift) {
  ints inside = inside_image(operand, places, shift), offsets = places.x + shift.x;
  bool dense = !ACROSS && LANES > 1 && is_dense(offsets) && FIRST(offsets) >= operand->lowest &&
               FIRST(offsets) + LANES - 1 <= operand->highest;
  Spot spot = {dense ? offsets : inside ? offsets : (ints)operand->lowest, TO_MASK(inside), dense};
  return spot;
}

// `channels` is how many there are from this one on.
INLINE vec read_spot(global const BITS(T) * data, const Operand* operand, Spot spot, int channels) {
  vec x = ACROSS       ? READ(T, data + FIRST(spot.offsets), operand->batch_stride, channels)
          : spot.dense ? LOAD(T, data + FIRST(spot.offsets))
                       : GATHER(T, data, spot.offsets);
  return spot.inside ? x : (vec)0;
}

#ifdef KERNEL_depthwise
#define EACH_TAP(d) for (int tap##d = 0; tap##d < problem.k.extent[d].size; ++tap##d)
#define TAP(steps) (tap0 * steps[0] + tap1 * steps[1] + tap2 * steps[2])

// k is short: the taps, in up to three dimensions. A work-item computes SUMS vectors of channels
// for `run` pixels in turn.
ENTRY depthwise(PARAMETERS, int channels, Extent blocks, Extent runs, int run, uint items) {
  uint rest = get_global_id(0);
  if (rest >= items) return;
  uint fast = peel(&rest, ACROSS ? blocks : runs);
  int block = ACROSS ? fast : rest, first = (ACROSS ? rest : fast) * run;
  a += a_offset + problem.a.base;
  b += b_offset + problem.b.base;
  OPEN_RESULT(0);
  int channel[SUMS];  // past the last, they repeat the first
  UNROLL for (int i = 0; i < SUMS; ++i) {
    channel[i] = (block + i * blocks.size) * CHANNEL_LANES;
    if (channel[i] >= channels) channel[i] = channel[0];
  }

  for (int n = first; n < min(first + run, problem.n.size); n += PIXEL_LANES) {
    Places pixels = places_from(&problem.n, problem.b.outer, problem.b.origin, n, problem.n.size);
    vec sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; ++i) {
      global const BITS(RESULT)* bias = addend + channel[i] * problem.addend_batch_stride;
      sums[i] = beta == 0 ? (vec)0
                          : READ(RESULT, bias, ACROSS * problem.addend_batch_stride,
                                 channels - channel[i]);
    }
    EACH_TAP(2)
      EACH_TAP(1)
        EACH_TAP(0) {
          Spot spot = spot_at(&problem.b, pixels, TAP(problem.b.depth));
          UNROLL for (int i = 0; i < SUMS; ++i) {
            int left = channels - channel[i];
            vec weight = READ(T, a + channel[i] * problem.a.batch_stride + TAP(problem.a.depth).x,
                              ACROSS * problem.a.batch_stride, left);
            sums[i] +=
                weight * read_spot(b + channel[i] * problem.b.batch_stride, &problem.b, spot, left);
          }
        }
    ints to = places_from(&problem.n, problem.result_n, 0, n, problem.n.size).x;
    UNROLL for (int i = 0; i < SUMS; ++i) {
      global BITS(RESULT)* plane = out + channel[i] * problem.out_batch_stride;
      if (ACROSS) {
        WRITE(RESULT, plane + FIRST(to), problem.out_batch_stride, channels - channel[i], sums[i]);
      } else if (is_dense(to)) {
        STORE(RESULT, plane + FIRST(to), sums[i]);
      } else {
        SCATTER(RESULT, plane, to, problem.n.size - n, sums[i]);
      }
    }
  }
}
#endif

#ifdef KERNEL_depthwise_taps
// n is short: the taps, whose gradients sum over pixels. A team sums one split of the pixels, for
// SUMS taps and a vector of channels, into `partials`, which is [splits, n, channels].
ENTRY depthwise_taps(PARAMETERS, int channels, Extent blocks, Extent tap_groups, uint teams,
                     int members) {
  JOIN_TEAM(members);
  uint split = min((uint)team.row, teams - 1);
  int channel = peel(&split, blocks) * CHANNEL_LANES, n = peel(&split, tap_groups) * SUMS;
  int begin = split * problem.split_k, left = channels - channel;
  int end = team.row < teams ? min(begin + problem.split_k, problem.k.size) : 0;
  a += a_offset + problem.a.base + channel * problem.a.batch_stride;
  b += b_offset + problem.b.base + channel * problem.b.batch_stride;
  int4 taps[SUMS];
  vec sums[SUMS];
  UNROLL for (int i = 0; i < SUMS; ++i) {
    taps[i] = place_of(&problem.n, problem.b.outer, min(n + i, problem.n.size - 1));
    sums[i] = 0;
  }
  for (int k = begin + team.member * PIXEL_LANES; k < end; k += team.size * PIXEL_LANES) {
    Spot own = spot_at(&problem.a, places_from(&problem.k, problem.a.depth, 0, k, end), 0);
    vec grad = read_spot(a, &problem.a, own, left);
    Places pixels = places_from(&problem.k, problem.b.depth, problem.b.origin, k, end);
    UNROLL for (int i = 0; i < SUMS; ++i) {
      vec term = grad * read_spot(b, &problem.b, spot_at(&problem.b, pixels, taps[i]), left);
      sums[i] += ACROSS ? term : only_first(end - k, term);
    }
  }
  UNROLL for (int i = 0; i < SUMS; ++i) {
    vec total = ACROSS ? sums[i] : (vec)team_sum(team, sums[i]);
    long at = partials_offset + ((long)split * problem.n.size + n + i) * channels + channel;
    if (team.member == 0 && end && n + i < problem.n.size)
      WRITE(MATH, partials + at, 1, ACROSS ? left : 1, total);
  }
}
#endif
