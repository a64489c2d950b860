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
INLINE Places places_from(const GemmAxis* axis, const int4* steps, int4 origin, int first,
                          int end) {
  return places_of(axis, steps, origin, ACROSS ? (ints)first : counting(first, end));
}

#define OPEN_OPERANDS             \
  a += a_offset + problem.a.base; \
  b += b_offset + problem.b.base; \
  OPEN_RESULT(0)
#define BIAS(channel, left)                                                   \
  (beta == 0 ? (vec)0                                                         \
             : READ(RESULT, addend + (channel) * problem.addend_batch_stride, \
                    ACROSS * problem.addend_batch_stride, left))

#ifdef KERNEL_depthwise
#define EACH_TAP(d) for (int tap##d = 0; tap##d < problem.k.extent[d].size; ++tap##d)
#define TAP(steps) (tap0 * steps[0] + tap1 * steps[1] + tap2 * steps[2])
#define ADD_TAPS(term)                                              \
  EACH_TAP(2)                                                       \
    EACH_TAP(1)                                                     \
      EACH_TAP(0) {                                                 \
        int4 place = pixel + TAP(problem.b.depth);                  \
        global const BITS(T)* weights = a + TAP(problem.a.depth).x; \
        if (!is_inside(&problem.b, place)) continue;                \
        UNROLL for (int i = 0; i < SUMS; ++i) sums[i] += term;      \
      }

// k is short: the taps, in up to three dimensions. A work-item computes SUMS vectors of channels
// for one pixel.
ENTRY depthwise(PARAMETERS, int channels, Extent blocks, Extent pixels, uint items) {
  uint rest = get_global_id(0);
  if (rest >= items) return;
  uint fast = peel(&rest, ACROSS ? blocks : pixels);
  int block = ACROSS ? fast : rest, n = ACROSS ? rest : fast;
  OPEN_OPERANDS;
  int channel[SUMS];  // past the last, they repeat the first
  vec sums[SUMS];
  UNROLL for (int i = 0; i < SUMS; ++i) {
    // Neighbouring work-items of a GPU need neighbouring channels.
    channel[i] = (ACROSS && !CPU_SCHEDULE ? block + i * blocks.size : block * SUMS + i) * LANES;
    if (channel[i] >= channels) channel[i] = channel[0];
    sums[i] = BIAS(channel[i], channels - channel[i]);
  }
  int4 pixel = problem.b.origin + place_of(&problem.n, problem.b.outer, n);
  long from_a = problem.a.batch_stride, from_b = problem.b.batch_stride;
  if (CPU_SCHEDULE && from_a == 1 && channel[0] + SUMS * LANES <= channels) {
    ADD_TAPS(LOAD(T, weights + channel[0] + i * LANES) *
             LOAD(T, b + place.x + channel[0] + i * LANES))
  } else {
    ADD_TAPS(READ(T, weights + channel[i] * from_a, from_a, channels - channel[i]) *
             READ(T, b + channel[i] * from_b + place.x, 1, channels - channel[i]))
  }
  out += place_of(&problem.n, problem.result_n, n).x;
  UNROLL for (int i = 0; i < SUMS; ++i) {
    WRITE(RESULT, out + channel[i] * problem.out_batch_stride, problem.out_batch_stride,
          channels - channel[i], sums[i]);
  }
}
#endif

#ifdef KERNEL_depthwise_planes
// The cpu schedule's, for channels stored first. A work-item works out where `run` vectors of
// pixels find each tap, at most MOST_MASKS in all, and then goes through a block of channels.
ENTRY depthwise_planes(PARAMETERS, int channels, int block_size, Extent runs, int run) {
  uint block = get_global_id(0);
  int first = peel(&block, runs) * run * LANES, taps = problem.k.size;
  int vectors = (min(run * LANES, problem.n.size - first) + 4 * LANES - 1) / (4 * LANES) * 4;
  OPEN_OPERANDS;
  int4 shifts[MOST_MASKS / 4];
  int filter[MOST_MASKS / 4], lowest = INT_MIN, highest = INT_MAX;
  for (int tap = 0; tap < taps; ++tap) {
    filter[tap] = place_of(&problem.k, problem.a.depth, tap).x;
    shifts[tap] = place_of(&problem.k, problem.b.depth, tap);
    lowest = max(lowest, problem.b.lowest - shifts[tap].x);
    highest = min(highest, problem.b.highest - shifts[tap].x - LANES + 1);
  }
  ints from[LONGEST_RUN], to[LONGEST_RUN], masks[MOST_MASKS];
  bool loads[LONGEST_RUN], stores[LONGEST_RUN];  // whether a whole vector will do
  for (int v = 0; v < vectors; ++v) {
    Places pixels = places_from(&problem.n, problem.b.outer, problem.b.origin, first + v * LANES,
                                problem.n.size);
    from[v] = pixels.x;
    to[v] = places_from(&problem.n, problem.result_n, 0, first + v * LANES, problem.n.size).x;
    loads[v] = is_dense(from[v]) && from[v].s0 >= lowest && from[v].s0 <= highest;
    stores[v] = is_dense(to[v]);
    for (int tap = 0; tap < taps; ++tap)
      masks[v / 4 * 4 * taps + 4 * tap + v % 4] = inside_image(&problem.b, pixels, shifts[tap]);
  }

  for (int channel = block * block_size; channel < min((int)(block + 1) * block_size, channels);
       ++channel) {
    global const BITS(T)*weights = a + channel * problem.a.batch_stride,
                 *plane = b + channel * problem.b.batch_stride;
    global BITS(RESULT)* result = out + channel * problem.out_batch_stride;
    vec bias = BIAS(channel, 1);
    for (int v = 0; v < vectors; v += 4) {
      vec sums[4] = {bias, bias, bias, bias};
#define ADD_TAPS(pixel)                                                              \
  for (int tap = 0; tap < taps; ++tap) {                                             \
    scalar weight = GET(T, weights + filter[tap]);                                   \
    UNROLL for (int i = 0; i < 4; ++i) {                                             \
      ints inside = masks[v * taps + 4 * tap + i];                                   \
      sums[i] += weight * WIDE(JOIN(as_, SCALAR))(TO_MASK(inside) & AS_MASK(pixel)); \
    }                                                                                \
  }
      if (loads[v] && loads[v + 1] && loads[v + 2] && loads[v + 3]) {
        ADD_TAPS(LOAD(T, plane + from[v + i].s0 + shifts[tap].x))
      } else {
        ADD_TAPS(GATHER(T, plane, inside ? from[v + i] + shifts[tap].x : (ints)problem.b.lowest))
      }
      UNROLL for (int i = 0; i < 4; ++i) {
        if (stores[v + i]) {
          STORE(RESULT, result + to[v + i].s0, sums[i]);
        } else {
          SCATTER(RESULT, result, to[v + i], problem.n.size - first - (v + i) * LANES, sums[i]);
        }
      }
    }
  }
}
#endif

#ifdef KERNEL_depthwise_taps
// A vector of an operand at `places`, moved by `shift`. `channels` counts those from this one on.
INLINE vec read_at(global const BITS(T) * data, const GemmOperand* operand, Places places,
                   int4 shift, int channels) {
  ints inside = inside_image(operand, places, shift),
       offsets = inside ? places.x + shift.x : (ints)operand->lowest;
  int first = FIRST(places.x) + shift.x;
  bool dense = LANES > 1 && is_dense(places.x) && first >= operand->lowest &&
               first + LANES - 1 <= operand->highest;
  vec x = ACROSS  ? READ(T, data + FIRST(offsets), operand->batch_stride, channels)
          : dense ? LOAD(T, data + first)
                  : GATHER(T, data, offsets);
  return TO_MASK(inside) ? x : (vec)0;
}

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
    Places own = places_from(&problem.k, problem.a.depth, 0, k, end);
    vec grad = read_at(a, &problem.a, own, 0, left);
    Places pixels = places_from(&problem.k, problem.b.depth, problem.b.origin, k, end);
    UNROLL for (int i = 0; i < SUMS; ++i) {
      vec term = grad * read_at(b, &problem.b, pixels, taps[i], left);
      sums[i] += ACROSS ? term : only_first(end - k, term);
    }
  }
  // The sums move up one at a time, so that the barriers stand once in the code.
  _Pragma("nounroll") for (int i = 0; i < SUMS; ++i) {
    vec total = ACROSS ? sums[0] : (vec)team_sum(team, sums[0]);
    UNROLL for (int later = 1; later < SUMS; ++later) sums[later - 1] = sums[later];
    long at = partials_offset + ((long)split * problem.n.size + n + i) * channels + channel;
    if (team.member == 0 && end && n + i < problem.n.size)
      WRITE(MATH, partials + at, 1, ACROSS ? left : 1, total);
  }
}
#endif
