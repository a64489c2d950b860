// Fourier transforms along the middle of contiguous complex [outer, length, inner] tensors. In
// fft_pass, a work-group transforms a few short lines on its stage. In the other kernels, a
// work-item computes one element of a table or a few of a spectrum.
//
// The host defines:
//   ROOM      for fft_pass, the Waves in each half of the stage
//   LONGEST   for fft_pass, the greatest length of those lines
//   RUN       for untangle, the elements of a work-item
#include "common/extent.cl"
#include "common/number.cl"

#if SCALAR_BITS == 64
typedef double2 Number;
#else
typedef float2 Number;
#endif
#define number_bits Number  // for IN and OUT

INLINE Number product_of(Number a, Number b) {
  return (Number)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// The roots of unity are two tables: the first FINE_ROOTS, and then those that far apart.
INLINE Number root_of(global const Number* roots, long k) {
  return product_of(roots[k & (FINE_ROOTS - 1)], roots[FINE_ROOTS + (ulong)k / FINE_ROOTS]);
}

// exp(-2 pi i k / count), for k below the count.
INLINE Number compute_root(long k, long count) {
  real half_turns = (real)(2 * (2 * k > count ? k - count : k)) / count;
  return (Number)(cospi(half_turns), -sinpi(half_turns));
}

ENTRY roots_of_unity(OUT(number, roots), long count, long items) {
  long own = get_global_id(0), k = own < FINE_ROOTS ? own : (own - FINE_ROOTS) * FINE_ROOTS;
  if (own < items && k < count) roots[own] = compute_root(k, count);
}

ENTRY chirp(OUT(number, out), long count, long forward) {
  long k = get_global_id(0);
  if (k >= count) return;
  Number root = compute_root(k * k % (2 * count), 2 * count);
  out[k] = forward ? root : conjugate(root);
}

// A real line's even and odd elements are transformed together, as the parts of `pairs` complex
// numbers. This turns that spectrum into the line's own, of one more element, or back. A work-item
// computes RUN elements and their mirror images.
ENTRY untangle(OUT(number, out), IN(number, source), IN(number, roots), long pairs, Extent runs,
               Extent items, long forward) {
  uint line = get_global_id(0);
  if (line >= items.size) return;
  long first = peel(&line, runs) * (long)RUN;
  source += line * (pairs + !forward), out += line * (pairs + forward);
  for (long k = first; k < min(first + RUN, pairs / 2 + 1); ++k) {
    vec a = source[k], b = conjugate(source[k || !forward ? pairs - k : 0]),
        turn = root_of(roots, k);
    if (!k && !forward) a.y = b.y = 0;  // a real line has no such parts
    vec even = a + b, odd = times(a - b, forward ? over_i(turn) : times_i(conjugate(turn)));
    real share = forward ? K(0.5) : 1;
    out[k] = (even + odd) * share;
    if (k || forward) out[pairs - k] = conjugate(even - odd) * share;
  }
}

#ifdef KERNEL_fft_pass
// One complex number of each of LANES lines.
typedef struct {
  vec re, im;
} Wave;

#if CPU_SCHEDULE
#define STAGE private
#define MEET()
#else
#define STAGE local
#define MEET() barrier(CLK_LOCAL_MEM_FENCE)
#endif

INLINE Wave wave_of(vec re, vec im) {
  Wave wave;
  wave.re = re, wave.im = im;
  return wave;
}
INLINE Wave plus(Wave a, Wave b) { return wave_of(a.re + b.re, a.im + b.im); }
INLINE Wave minus(Wave a, Wave b) { return wave_of(a.re - b.re, a.im - b.im); }
INLINE Wave turned(Wave a, vec cosine, vec sine) {
  return wave_of(a.re * cosine - a.im * sine, a.re * sine + a.im * cosine);
}
INLINE Wave turned_by(Wave a, Number root) { return turned(a, root.x, root.y); }

// A work-item's part in its group: which wave of lines, and the first of its elements.
typedef struct {
  int wave, first;
} Share;

// Neighbours take neighbouring memory, whether that is along a line or across the lines.
INLINE Share share_of(int shift, bool along) {
  int id = get_local_id(0), step = GROUP >> shift;
  Share share;
  share.wave = along ? id >> (31 - clz(step)) : id & ((1 << shift) - 1);
  share.first = along ? id & (step - 1) : id >> shift;
  return share;
}

// Where a line starts in the input (x) and the output (y), and how fast its roots turn (z).
INLINE long3 place_of(uint line, Extent inner, Extent done, Extent left, long size) {
  long i = peel(&line, inner), k = peel(&line, done), block = peel(&line, left);
  long start = (long)line * left.size * size;
  return (long3)(((start + block) * done.size + k) * inner.size + i,
                 ((start + block * size) * done.size + k) * inner.size + i, k * left.size);
}

// The quotient of numbers up to LONGEST, given the divisor's inverse.
INLINE int quotient(int a, float inverse) { return (a + 0.5f) * inverse; }

// One of Stockham's passes through memory, which joins `size` transforms of length `done`. A
// work-group does 2^wave_bits waves of those small transforms on its stage, again by Stockham's
// steps. The inverse is the conjugate of the conjugate's transform.
ENTRY fft_pass(OUT(number, out), IN(number, source), IN(number, roots), Extent inner, Extent done,
               Extent left, Extent lines, int size, int wave_bits, long forward, scalar scale) {
  STAGE Wave stage[2 * ROOM];
  STAGE Number turns[LONGEST];
  // An odd pitch keeps a line's elements on different banks.
  const int shift = CPU_SCHEDULE ? 0 : wave_bits, pitch = 1 << shift | 1, step = GROUP >> shift;
  const uint first_line = (GROUP_ID << shift) * LANES;
  const long apart = (long)done.size * left.size;
  const real sign = forward ? 1 : -1;
  for (int i = get_local_id(0); i < size; i += GROUP) turns[i] = root_of(roots, i * apart);

  long3 places[LANES];
  Share share = share_of(shift, apart * inner.size == 1);
  EACH(i, LANES) {
    places[i] = place_of(min(first_line + share.wave + i, lines.size - 1), inner, done, left, size);
  }
  for (int r = share.first; r < size; r += step) {
    vec re = 0, im = 0, cosine = 0, sine = 0;
    EACH(i, LANES) {
      Number x = source[places[i].x + r * apart * inner.size];
      LANE(real, re, i) = x.x, LANE(real, im, i) = x.y;
    }
    Wave x = wave_of(re, im * sign);
    if (done.size > 1) {
      EACH(i, LANES) {
        Number root = root_of(roots, r * places[i].z);
        LANE(real, cosine, i) = root.x, LANE(real, sine, i) = root.y;
      }
      x = turned(x, cosine, sine);
    }
    stage[r * pitch + share.wave] = x;
  }

  share = share_of(shift, false);
  int side = 0, joined = 1, rest = size;
  do {
    MEET();
    STAGE Wave *from = stage + side + share.wave, *to = stage + (ROOM - side) + share.wave;
    int radix = rest % 4 ? 2 : 4;
    while (rest % radix) ++radix;
    rest /= radix;
    int part = joined * rest;
    if (radix == 4) {
      // The fours come first, so `joined` is a power of two.
      for (int j = share.first; j < part; j += step) {
        int k = j & (joined - 1), at = 4 * j - 3 * k;
        Wave a = from[j * pitch], b = from[(j + part) * pitch];
        Wave c = from[(j + 2 * part) * pitch], d = from[(j + 3 * part) * pitch];
        if (joined > 1) {
          b = turned_by(b, turns[k * rest]), c = turned_by(c, turns[2 * k * rest]);
          d = turned_by(d, turns[3 * k * rest]);
        }
        Wave even = plus(a, c), odd = plus(b, d), across = minus(a, c);
        Wave quarter = wave_of(b.im - d.im, d.re - b.re);
        to[at * pitch] = plus(even, odd), to[(at + joined) * pitch] = plus(across, quarter);
        to[(at + 2 * joined) * pitch] = minus(even, odd);
        to[(at + 3 * joined) * pitch] = minus(across, quarter);
      }
    } else {
      float per_joined = 1.0f / joined, per_whole = 1.0f / (joined * radix);
      for (int at = share.first; at < size; at += step) {
        int block = quotient(at, per_whole), turn = (at - block * joined * radix) * rest;
        int j = at + (block - quotient(at, per_joined)) * joined;
        Wave total = from[j * pitch];
        for (int r = 1, angle = turn; r < radix; ++r) {
          total = plus(total, turned_by(from[(j + r * part) * pitch], turns[angle]));
          angle += angle + turn < size ? turn : turn - size;
        }
        to[at * pitch] = total;
      }
    }
    joined *= radix, side = ROOM - side;
  } while (rest > 1);
  MEET();

  share = share_of(shift, done.size * inner.size == 1);
  if (first_line + share.wave >= lines.size) return;
  // A CPU's spare lanes repeat the last line.
  if (!CPU_SCHEDULE) places[0] = place_of(first_line + share.wave, inner, done, left, size);
  for (int r = share.first; r < size; r += step) {
    Wave x = stage[side + r * pitch + share.wave];
    vec re = x.re * scale, im = x.im * (scale * sign);
    EACH(i, LANES) {
      out[places[i].y + (long)r * done.size * inner.size] =
          (Number)(LANE(real, re, i), LANE(real, im, i));
    }
  }
}
#endif
