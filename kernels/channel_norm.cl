// Batch norm and group norm of dense tensors under the gpu schedule, forward or backward.
//
// A team takes one part of a channel's samples, or with channels last those of LANES channels. It
// first measures them: their moments, or the two sums that the gradient needs. It then applies the
// totals of their group of channels. Where a group has several teams, these are two launches, and
// each team of the second merges what the first has left. Batch norm has one image, and groups of
// one channel.
//
// The host defines:
//   PARAMETER   the dtype of everything that has a value for each channel or group
//   ACROSS      whether a vector's lanes are channels, and not samples
//   BACKWARD    whether it computes gradients, for which it defines the kind of reduction too
#include "common/extent.cl"
#include "reduce/kinds.cl"

typedef struct {
  uint image, part, member, apart;  // `apart` is from one member's local id to the next one's
  ints channels;
  uint start, begin, end;  // the channel's offset, and the part's vectors; none for an idle team
  bool leads;              // it stores the team's results
} Place;

INLINE Place place_of(const ChannelNorm* plan) {
  Place place;
  uint id = get_local_id(0), bits = 31 - clz(plan->team), teams = GROUP >> bits;
  place.member = ACROSS ? id >> (31 - clz(teams)) : id & (plan->team - 1);
  place.apart = ACROSS ? teams : 1, place.image = GROUP_ID;
  uint team = peel(&place.image, plan->blocks) * teams + (ACROSS ? id & (teams - 1) : id >> bits);
  place.part = peel(&place.image, plan->parts);
  uint channel = team * (ACROSS ? LANES : 1);
  bool is_busy = channel < plan->channels;
  if (!is_busy) channel = 0;
  place.channels = (int)channel + (ACROSS ? (ints)IOTA : (ints)0);
  place.start = place.image * plan->image_stride + channel * plan->channel_stride;
  place.begin = place.part * plan->vectors_per_part;
  place.end = is_busy ? min(place.begin + plan->vectors_per_part, plan->vectors) : 0;
  place.leads = is_busy && place.member == 0;
  return place;
}

// A member takes four vectors in each turn, whose loads are issued together.
enum { TURN = 4 };
#define EACH_TURN(first, plan, place) \
  for (uint first = place.begin + place.member; first < place.end; first += TURN * (plan)->team)

typedef struct {
  WIDE(BITS(T)) x[TURN], dy[TURN];
} Loaded;

INLINE uint offset_of(const ChannelNorm* plan, Place place, uint first, int k) {
  uint row = min(first + k * plan->team, place.end - 1), column = peel(&row, plan->row);
  return place.start + row * plan->row_stride + column * plan->step;
}

INLINE void load_turn(Loaded* to, const ChannelNorm* plan, Place place, uint first,
                      global const BITS(T) * x, global const BITS(T) * dy) {
  EACH(k, TURN) {
    to->x[k] = LOAD_VECTOR(T, x + offset_of(plan, place, first, k));
    to->dy[k] = BACKWARD ? LOAD_VECTOR(T, dy + offset_of(plan, place, first, k)) : to->x[k];
  }
}

INLINE Accumulator measure(const ChannelNorm* plan, Place place, global const BITS(T) * x,
                           global const BITS(T) * dy, vec mean, vec rstd) {
  Accumulator total = identity();
  EACH_TURN(first, plan, place) {
    Loaded bits;
    load_turn(&bits, plan, place, first, x, dy);
    Accumulator next[TURN];
    mask counts[TURN];
    EACH(k, TURN) {
      next[k] = single(DECODE(T, bits.dy[k]), DECODE(T, bits.x[k]), rstd, mean, 0, 0);
      counts[k] = (ints)(int)(first + k * plan->team) < (ints)(int)place.end;
    }
    total = absorb(total, next, counts);
  }
  if (ACROSS) return total;
  total = combine_lanes(total);
  EACH(f, FIELDS) total.field[f] = FIRST(total.field[f]);
  return total;
}

INLINE vec value_of(global const BITS(PARAMETER) * values, ints places, scalar absent) {
  return values ? GATHER(PARAMETER, values, places) : (vec)absent;
}

INLINE void keep(global BITS(PARAMETER) * values, ints places, vec x) {
  if (values) SCATTER(PARAMETER, values, places, ACROSS ? LANES : 1, x);
}

// The partial results are [fields, images, parts, channels]. This merges a member's share of so
// many `rows` of those, in `width` channels from `channels` on.
INLINE Accumulator merge(const ChannelNorm* plan, Place place, global const scalar* partials,
                         uint rows, ints channels, Extent width,
                         global const BITS(PARAMETER) * weight) {
  Accumulator total = identity();
  for (uint i = place.member; i < rows * width.size; i += plan->team) {
    uint row = i;
    ints at = channels + (int)peel(&row, width);
    Accumulator next;
    EACH(f, FIELDS) {
      next.field[f] = GATHER(MATH, partials + f * plan->field_stride + row * plan->channels, at) *
                      value_of(weight, at, 1);
    }
    total = combine(total, next);
  }
  return total;
}

// Every member gets the total.
TOGETHER Accumulator across_members(const ChannelNorm* plan, Place place, Accumulator total,
                                    local Accumulator* shared) {
  uint id = get_local_id(0);
  barrier(CLK_LOCAL_MEM_FENCE);
  shared[id] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_HALF(step, plan->team) {
    if (place.member < step) shared[id] = total = combine(total, shared[id + step * place.apart]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  return shared[id - place.member * place.apart];
}

// Forward, `means` and `rstds` are results, and `firsts` and `seconds` the running mean and
// variance. Backward, the former are given, and the latter are the weight's and bias's gradients.
ENTRY channel_norm(ChannelNorm plan, IN(T, x), IN(T, dy), IN(PARAMETER, weight),
                   IN(PARAMETER, bias), OUT(T, out), OUT(PARAMETER, means), OUT(PARAMETER, rstds),
                   OUT(PARAMETER, firsts), OUT(PARAMETER, seconds), OUT(MATH, partials), scalar eps,
                   scalar momentum) {
  local Accumulator shared[GROUP];
  const Place place = place_of(&plan);
  WIDE(uint) quotients = WIDE(as_uint)(place.channels);
  const ints group_start = place.channels - WIDE(as_int)(peel_each(&quotients, plan.group));
  const ints groups = WIDE(as_int)(quotients + place.image * plan.groups);
  const vec scale = value_of(weight, place.channels, 1);
  vec mean = 0, rstd = 0;
  if (BACKWARD) mean = GATHER(PARAMETER, means, groups), rstd = GATHER(PARAMETER, rstds, groups);

  // The totals. The teams that give the parameters' gradients first merge those, over all images.
  const Extent one = {1, 1, 0};
  bool for_parameters = BACKWARD && (plan.measures ? plan.applies : !(place.image | place.part));
  Accumulator total;
  for (bool again = true; again; for_parameters = false) {
    if (plan.measures) {
      total = measure(&plan, place, x, dy, mean, rstd);
    } else if (for_parameters) {
      total = merge(&plan, place, partials, plan.images * plan.parts.size, place.channels, one, 0);
    } else {
      total = merge(&plan, place, partials + place.image * plan.parts.size * plan.channels,
                    plan.parts.size, group_start, plan.group, BACKWARD ? weight : 0);
    }
    total = across_members(&plan, place, total, shared);
    if (for_parameters && place.leads) {
      keep(firsts, place.channels, total.field[0]), keep(seconds, place.channels, total.field[1]);
    }
    again = for_parameters && !plan.measures;
  }
  if (!plan.applies) {
    partials += (place.image * plan.parts.size + place.part) * plan.channels;
    EACH(f, FIELDS) {
      if (place.leads) {
        SCATTER(MATH, partials + f * plan.field_stride, place.channels, ACROSS ? LANES : 1,
                total.field[f]);
      }
    }
    return;
  }

  // What follows from them for each channel.
  const vec count = (scalar)plan.count;
#if BACKWARD
  const vec share = (plan.measures ? scale : (vec)1) / count;
  const vec along_x = total.field[0] * share * rstd, shift = total.field[1] * share;
#else
  const vec variance = divided(total.field[1], count), shift = value_of(bias, place.channels, 0);
  mean = total.field[0], rstd = 1 / sqrt(variance + eps);
  if (place.leads && place.part == 0) {
    EACH(i, ACROSS ? LANES : 1) {
      if (LANE(int, group_start, i) != LANE(int, place.channels, i)) continue;
      PUT(PARAMETER, means + LANE(int, groups, i), LANE(scalar, mean, i));
      PUT(PARAMETER, rstds + LANE(int, groups, i), LANE(scalar, rstd, i));
    }
    const vec rest = 1 - momentum, unbiased = variance * (count / (count - 1));
    keep(firsts, place.channels, momentum * mean + rest * value_of(firsts, place.channels, 0));
    keep(seconds, place.channels,
         momentum * unbiased + rest * value_of(seconds, place.channels, 0));
  }
#endif
  if (!out) return;

  EACH_TURN(first, &plan, place) {
    Loaded bits;
    load_turn(&bits, &plan, place, first, x, dy);
    EACH(k, TURN) {
      vec deviation = DECODE(T, bits.x[k]) - mean;
#if BACKWARD
      vec result = (DECODE(T, bits.dy[k]) * scale - (shift + deviation * along_x)) * rstd;
#else
      vec result = deviation * (scale * rstd) + shift;
#endif
      if (first + k * plan.team < place.end)
        STORE(T, out + offset_of(&plan, place, first, k), result);
    }
  }
}
