// How a region of interest is cut into bins, along one axis of the image.
//
// The host defines:
//   KIND        what a bin gives: BIN_INTERPOLATED, a mean of samples, or BIN_LARGEST or BIN_MEAN
//   SAMPLES     a bin's samples along each axis, or 0 for about one a pixel
//   SENSITIVE   whether each bin has channels of its own
#include "vision/exact.cl"

#define FAR (1 << 29)

typedef struct {
  real start, bin;  // in pixels
  int bins, samples, size;
} Axis;

typedef struct {
  int first, end;
} Range;

// A region is its image's number, and then x1, y1, x2 and y2. `edge` points to its x1 or its y1.
INLINE Axis axis_of(global const BITS(T) * edge, real scale, bool aligned, int bins, int size) {
  real from = GET(T, edge), to = GET(T, edge + 2);
  Axis axis;
#if KIND == BIN_INTERPOLATED
  real shift = aligned ? K(0.5) : 0;
  axis.start = from * scale - shift;
  real length = (to * scale - shift) - axis.start;
  if (!aligned && length < 1) length = 1;
#else
  int first = clamped(round(from * scale), -FAR, FAR), last = clamped(round(to * scale), -FAR, FAR);
  axis.start = first;
  real length = max(last - first + (KIND == BIN_LARGEST), 1);
#endif
  axis.bin = divided_real(length, bins), axis.bins = bins, axis.size = size;
  axis.samples = SAMPLES ? SAMPLES : clamped(ceil(axis.bin), -FAR, FAR);
  return axis;
}

// Its number, or -1 if the batch has no such image.
INLINE int image_of(global const BITS(T) * region, long batch) {
  real image = GET(T, region);
  return image > -1 && image < batch ? (int)image : -1;
}

// Includes every bin that reads a pixel from `low` to `high`.
INLINE Range bins_near(Axis axis, int low, int high) {
  real reach = K(1.02), a = (low - reach - axis.start) / axis.bin,
       b = (high + reach - axis.start) / axis.bin;
  Range bins;
  bins.first = clamped(floor(fmin(a, b)), 0, axis.bins);
  bins.end = clamped(floor(fmax(a, b)) + 1, 0, axis.bins);
  return bins;
}

#if KIND == BIN_INTERPOLATED

INLINE real sample_at(Axis axis, int bin, int sample) {
  real along = (sample + K(0.5)) * axis.bin;
  bool is_exact = SAMPLES && !(SAMPLES & (SAMPLES - 1));
  return axis.start + bin * axis.bin +
         (is_exact ? along * (K(1.0) / max(SAMPLES, 1)) : divided_real(along, axis.samples));
}

// Includes every sample of a bin that reads a pixel from `low` to `high`. Samples are over half a
// pixel apart, so the pixels bound their number however large the region is.
INLINE Range samples_near(Axis axis, int bin, int low, int high) {
  Range samples;
  samples.first = 0, samples.end = SAMPLES;
  if (SAMPLES) return samples;
  real origin = axis.start + bin * axis.bin, density = axis.samples / axis.bin;
  int count = max(axis.samples, 0);
  samples.first = clamped((low - 1 - origin) * density - 1, 0, count);
  samples.end = clamped((high + 1 - origin) * density + 1, 0, count);
  samples.end = min(samples.end, samples.first + 2 * (high - low) + 8);
  return samples;
}

// A sample up to one pixel outside the image takes the value at the edge.
INLINE bool is_near_image(Axis axis, real place) { return place >= -1 && place <= axis.size; }
INLINE real on_image(Axis axis, real place) { return fmin(fmax(place, 0), axis.size - 1); }

INLINE real divisor_of(Axis down, Axis across) {
  real count = (real)down.samples * across.samples;
  return SENSITIVE ? count : fmax(count, 1);
}

#else

// A bin's pixels below `limit`.
INLINE Range pixels_of(Axis axis, int bin, int limit) {
  Range pixels;
  pixels.first = clamped(floor(bin * axis.bin) + axis.start, 0, limit);
  pixels.end = clamped(ceil((bin + 1) * axis.bin) + axis.start, 0, limit);
  return pixels;
}

#endif
