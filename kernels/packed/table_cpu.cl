// Look-ups in a table of sixteen floats that a CPU holds in registers. Its drivers' shuffle() takes
// a lane at a time.

// By the low four bits of each index.
INLINE float16 look_up(Table table, int16 index) {
#if defined(__AVX512F__)
  return __builtin_ia32_permvarsf512(table, index);
#elif defined(__AVX2__)
  float16 low = (float16)(__builtin_ia32_permvarsf256(table.lo, index.lo),
                          __builtin_ia32_permvarsf256(table.lo, index.hi));
  float16 high = (float16)(__builtin_ia32_permvarsf256(table.hi, index.lo),
                           __builtin_ia32_permvarsf256(table.hi, index.hi));
  return index << 28 < 0 ? high : low;
#else
  return shuffle(table, as_uint16(index));
#endif
}

INLINE float8 decode_word(uint word, Table table) {
  int8 levels = (int8)as_int(word) >> (int8)(4, 0, 12, 8, 20, 16, 28, 24);
  return look_up(table, (int16)(levels, levels)).lo;
}

typedef int16 Line;
INLINE float unit_of(int step) { return 1; }
INLINE float16 by_quarter(float4 x) { return x.s0000111122223333; }

#if defined(__AVX2__) && !defined(__AVX512F__)
// AMD's processors look up bytes several times faster than floats. So each byte of the values has a
// table of its own, and what the four give is interleaved.
typedef char Bytes __attribute__((vector_size(32)));

INLINE Bytes look_up_byte(Table table, int byte, int8 levels) {
  int4 plane = as_int4(convert_uchar16(as_uint16(table) >> 8 * byte));
  return __builtin_ia32_pshufb256((Bytes)plane.s01230123, (Bytes)levels);
}

// In each half of 16 bytes, alternates eight of a's, from `first` on, with b's.
#define PAIR(i) i, 32 + i
#define FOUR_PAIRS(i) PAIR(i), PAIR(i + 1), PAIR(i + 2), PAIR(i + 3)
#define ZIP_BYTES(a, b, first)                                                                    \
  __builtin_shufflevector(a, b, FOUR_PAIRS(first), FOUR_PAIRS(first + 4), FOUR_PAIRS(first + 16), \
                          FOUR_PAIRS(first + 20))

INLINE short16 zip_bytes(Bytes a, Bytes b, bool later) {
  return later ? as_short16(ZIP_BYTES(a, b, 8)) : as_short16(ZIP_BYTES(a, b, 0));
}

INLINE float8 decode_half(int8 words, int step, Table table) {
  int8 levels = (step < 4 ? words >> 4 : words) & 0x0f0f0f0f;
  Bytes bytes[4];
  EACH(i, 4) bytes[i] = look_up_byte(table, i, levels);
  short16 low = zip_bytes(bytes[0], bytes[1], step & 2),
          high = zip_bytes(bytes[2], bytes[3], step & 2);
  short16 both = step & 1 ? (short16)(low.s4567cdef, high.s4567cdef)
                          : (short16)(low.s012389ab, high.s012389ab);
  return as_float8(both.s08192a3b4c5d6e7f);
}

INLINE int place_of(int step, int lane) {
  return 32 * (lane / 4) + 8 * (step % 4) + 2 * (lane % 4) + step / 4;
}

INLINE float16 decode_line(Line line, int step, Table table) {
  return (float16)(decode_half(line.lo, step, table), decode_half(line.hi, step, table));
}
#else
INLINE int place_of(int step, int lane) { return 8 * lane + (step ^ 1); }

INLINE float16 decode_line(Line line, int step, Table table) {
  return look_up(table, line >> 4 * step);
}
#endif
