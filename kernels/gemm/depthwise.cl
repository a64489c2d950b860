// Matmuls with a single row and a large batch: depthwise convolution, whose batch is the channels.
// Finding a pixel costs more than using it, so each place that is found serves several sums.
//
// A vector's lanes are neighbouring channels if those are stored last, and else neighbouring
// pixels. GPUs take one lane, and their neighbouring work-items play that part.
//
// The host defines:
//   ACROSS                    whether the channels are stored last
//   SUMS                      the vectors of sums that a work-item keeps
//   LONGEST_RUN, MOST_MASKS   depthwise_planes: the most vectors in a run, and those times the taps
#include "common/team.cl"
#include "gemm/problem.cl"

enum { CHANNEL_LANES = ACROSS ? LANES : 1, PIXEL_LANES = ACROSS ? 1 : LANES };

// The places of a vector of indices, by component. Those past `end` repeat the last.
INLINE Places places_from(const GemmAxis* axis, const int4* steps, int4 origin, int first,
                          int end) {
  return places_of(axis, steps, origin, ACROSS ? (ints)first : counting(first, end));
}

// `left` counts the channels from this one on.
INLINE vec bias_of(const Gemm* problem, Result to, int channel, int left) {
  long stride = problem->addend_batch_stride;
  return to.beta == 0 ? (vec)0 : READ(RESULT, to.addend + channel * stride, ACROSS * stride, left);
}

#ifdef KERNEL_depthwise
// Adds the taps of the window at `pixel`. If `whole`, the vectors are full and follow each other.
INLINE void add_taps(vec* sums, const Gemm* problem, global const BITS(T) * a,
                     global const BITS(T) * b, int4 pixel, const int* channel, int channels,
                     bool whole) {
  long from_a = problem->a.batch_stride, from_b = problem->b.batch_stride;
  const int4 *a_steps = problem->a.depth, *b_steps = problem->b.depth;
  for (int z = 0; z < problem->k.extent[2].size; ++z)
    for (int y = 0; y < problem->k.extent[1].size; ++y)
      for (int x = 0; x < problem->k.extent[0].size; ++x) {
        int4 place = pixel + (x * b_steps[0] + y * b_steps[1] + z * b_steps[2]);
        global const BITS(T)* weights = a + (x * a_steps[0] + y * a_steps[1] + z * a_steps[2]).x;
        if (!is_inside(&problem->b, place)) continue;
        EACH(i, SUMS) {
          if (whole) {
            sums[i] += LOAD(T, weights + channel[0] + i * LANES) *
                       LOAD(T, b + place.x + channel[0] + i * LANES);
          } else {
            sums[i] += READ(T, weights + channel[i] * from_a, from_a, channels - channel[i]) *
                       READ(T, b + channel[i] * from_b + place.x, 1, channels - channel[i]);
          }
        }
      }
}

// k is short: the taps, in up to three dimensions. A work-item computes SUMS vectors of channels
// for one pixel.
ENTRY depthwise(Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend),
                IN(RESULT, other), OUT(RESULT, kept), OUT(MATH, partials), scalar alpha,
                scalar beta, int channels, Extent blocks, Extent pixels, uint items) {
  uint rest = get_global_id(0);
  if (rest >= items) return;
  uint fast = peel(&rest, ACROSS ? blocks : pixels);
  int block = ACROSS ? fast : rest, n = ACROSS ? rest : fast;
  a += problem.a.base, b += problem.b.base;
  const Result to = result_of(&problem, 0, out, addend, 0, 0, alpha, beta);
  int channel[SUMS];  // past the last, they repeat the first
  vec sums[SUMS];
  UNROLL for (int i = 0; i < SUMS; ++i) {
    // Neighbouring work-items of a GPU need neighbouring channels.
    channel[i] = (ACROSS && !CPU_SCHEDULE ? block + i * blocks.size : block * SUMS + i) * LANES;
    if (channel[i] >= channels) channel[i] = channel[0];
    sums[i] = bias_of(&problem, to, channel[i], channels - channel[i]);
  }
  int4 pixel = problem.b.origin + place_of(&problem.n, problem.b.outer, n);
  if (CPU_SCHEDULE && problem.a.batch_stride == 1 && channel[0] + SUMS * LANES <= channels) {
    add_taps(sums, &problem, a, b, pixel, channel, channels, true);
  } else {
    add_taps(sums, &problem, a, b, pixel, channel, channels, false);
  }
  out = to.out + place_of(&problem.n, problem.result_n, n).x;
  UNROLL for (int i = 0; i < SUMS; ++i) {
    WRITE(RESULT, out + channel[i] * problem.out_batch_stride, problem.out_batch_stride,
          channels - channel[i], sums[i]);
  }
}
#endif

#ifdef KERNEL_depthwise_planes
// Adds every tap to four vectors of pixels, which lie at `from`, as `whole` vectors or not.
INLINE void add_taps(vec* sums, const Gemm* problem, global const BITS(T) * weights,
                     const int* filter, global const BITS(T) * plane, const ints* from,
                     const int4* shifts, const ints* masks, bool whole) {
  for (int tap = 0; tap < problem->k.size; ++tap) {
    scalar weight = GET(T, weights + filter[tap]);
    EACH(i, 4) {
      ints inside = masks[4 * tap + i];
      vec x = whole ? LOAD(T, plane + from[i].s0 + shifts[tap].x)
                    : GATHER(T, plane, inside ? from[i] + shifts[tap].x : (ints)problem->b.lowest);
      sums[i] += weight * WIDE(JOIN(as_, SCALAR))(TO_MASK(inside) & AS_MASK(x));
    }
  }
}

// The cpu schedule's, for channels stored first. A work-item works out where `run` vectors of
// pixels find each tap, at most MOST_MASKS in all, and then goes through a block of channels.
ENTRY depthwise_planes(Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend),
                       IN(RESULT, other), OUT(RESULT, kept), OUT(MATH, partials), scalar alpha,
                       scalar beta, int channels, int block_size, Extent runs, int run) {
  uint block = get_global_id(0);
  int first = peel(&block, runs) * run * LANES, taps = problem.k.size;
  int vectors = (min(run * LANES, problem.n.size - first) + 4 * LANES - 1) / (4 * LANES) * 4;
  a += problem.a.base, b += problem.b.base;
  const Result to = result_of(&problem, 0, out, addend, 0, 0, alpha, beta);
  int4 shifts[MOST_MASKS / 4];
  int filter[MOST_MASKS / 4], lowest = INT_MIN, highest = INT_MAX;
  for (int tap = 0; tap < taps; ++tap) {
    filter[tap] = place_of(&problem.k, problem.a.depth, tap).x;
    shifts[tap] = place_of(&problem.k, problem.b.depth, tap);
    lowest = max(lowest, problem.b.lowest - shifts[tap].x);
    highest = min(highest, problem.b.highest - shifts[tap].x - LANES + 1);
  }
  ints from[LONGEST_RUN], targets[LONGEST_RUN], masks[MOST_MASKS];
  bool loads[LONGEST_RUN], stores[LONGEST_RUN];  // whether a whole vector will do
  for (int v = 0; v < vectors; ++v) {
    Places pixels = places_from(&problem.n, problem.b.outer, problem.b.origin, first + v * LANES,
                                problem.n.size);
    from[v] = pixels.x;
    targets[v] = places_from(&problem.n, problem.result_n, 0, first + v * LANES, problem.n.size).x;
    loads[v] = is_dense(from[v]) && from[v].s0 >= lowest && from[v].s0 <= highest;
    stores[v] = is_dense(targets[v]);
    for (int tap = 0; tap < taps; ++tap)
      masks[v / 4 * 4 * taps + 4 * tap + v % 4] = inside_image(&problem.b, pixels, shifts[tap]);
  }

  for (int channel = block * block_size; channel < min((int)(block + 1) * block_size, channels);
       ++channel) {
    global const BITS(T)*weights = a + channel * problem.a.batch_stride,
                 *plane = b + channel * problem.b.batch_stride;
    global BITS(RESULT)* result = to.out + channel * problem.out_batch_stride;
    vec bias = bias_of(&problem, to, channel, 1);
    for (int v = 0; v < vectors; v += 4) {
      vec sums[4] = {bias, bias, bias, bias};
      if (loads[v] && loads[v + 1] && loads[v + 2] && loads[v + 3]) {
        add_taps(sums, &problem, weights, filter, plane, from + v, shifts, masks + v * taps, true);
      } else {
        add_taps(sums, &problem, weights, filter, plane, from + v, shifts, masks + v * taps, false);
      }
      UNROLL for (int i = 0; i < 4; ++i) {
        if (stores[v + i]) {
          STORE(RESULT, result + targets[v + i].s0, sums[i]);
        } else {
          SCATTER(RESULT, result, targets[v + i], problem.n.size - first - (v + i) * LANES,
                  sums[i]);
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
ENTRY depthwise_taps(Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend),
                     IN(RESULT, other), OUT(RESULT, kept), OUT(MATH, partials), scalar alpha,
                     scalar beta, int channels, Extent blocks, Extent tap_groups, uint teams,
                     int members) {
  local scalar scratch[GROUP];
  const Team team = team_of(members, scratch);
  uint split = min((uint)team.row, teams - 1);
  int channel = peel(&split, blocks) * CHANNEL_LANES, n = peel(&split, tap_groups) * SUMS;
  int begin = split * problem.split_k, left = channels - channel;
  int end = team.row < teams ? min(begin + problem.split_k, problem.k.size) : 0;
  a += problem.a.base + channel * problem.a.batch_stride;
  b += problem.b.base + channel * problem.b.batch_stride;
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
    long at = ((long)split * problem.n.size + n + i) * channels + channel;
    if (team.member == 0 && end && n + i < problem.n.size)
      WRITE(MATH, partials + at, 1, ACROSS ? left : 1, total);
  }
}
#endif
