// A score_mod and a mask_mod: code that changes or hides each score, as flex_attention has them.
// torch_ocl/_ops/custom/attention_flex/generate.py writes it. It names its captured tensors and
// numbers as fields of `given`, and sets `*stray` in the lanes where it meets an error.
//
// The host defines:
//   MODIFIES, MASKS         whether there is a score_mod, and whether there is a mask_mod
//   SCORE_MOD, DERIVATIVE   if MODIFIES: function bodies that give the new score, and its slope
//   MASK_MOD                if MASKS: one that gives 1 for a visible score, and 0 for a hidden one
//   NATIVE_EXP              whether the driver's native_ functions are accurate enough
#include "attention/walk.cl"

// Where a vector of scores lies. Its lanes differ in the query, or else in the key.
typedef struct {
  ints batch, head, query, key;
  int lead;  // how many more keys than queries the sequence has
  int along_queries;
} Spot;

INLINE Spot spot_at(const Place* place, int head, ints query, ints key, bool along_queries) {
  Spot at = {
      (ints)place->batch, (ints)(place->head + head), query, key, place->keys - place->queries,
      along_queries};
  return at;
}

#if MODIFIES || MASKS
#include "common/whole_numbers.cl"

#define saturated JOIN(WIDE(convert_int), _sat)

// An index into a dimension of a captured tensor. A negative one counts from the end.
INLINE ints checked(ints index, int size, ints* stray) {
  index += index >> 31 & size;
  ints is_outside = WIDE(as_uint)(index) >= (uint)size;
  *stray |= is_outside;
  return index & ~is_outside;
}

// Elements of a captured tensor: one for all lanes, or one for each.
#define CAPTURED_READERS(T, V)                                                                    \
  INLINE V one_of_##T(global const BITS(T) * p, ints at) {                                        \
    return (V)T##_decode(ONE, p[FIRST(at)]);                                                      \
  }                                                                                               \
  INLINE V each_of_##T(global const BITS(T) * p, ints at) {                                       \
    if (CPU_SCHEDULE && is_dense(at)) return to_##V(T##_decode(WIDE, LOAD_LANES(p + FIRST(at)))); \
    WIDE(BITS(T)) bits;                                                                           \
    EACH(i, LANES) LANE(BITS(T), bits, i) = p[LANE(int, at, i)];                                  \
    return to_##V(T##_decode(WIDE, bits));                                                        \
  }
CAPTURED_READERS(f32, vec)
CAPTURED_READERS(f16, vec)
CAPTURED_READERS(bf16, vec)
CAPTURED_READERS(b8, ints)
CAPTURED_READERS(u8, ints)
CAPTURED_READERS(i8, ints)
CAPTURED_READERS(i16, ints)
CAPTURED_READERS(i32, ints)
CAPTURED_READERS(i64, longs)

// A soft cap's tanh() would cost more than all the other work on a score. This quotient is a
// minimax fit, within 4 ulp.
INLINE vec score_tanh(vec x) {
  x = x > 8 ? (vec)8 : x, x = x < -8 ? (vec)-8 : x;
  vec s = x * x;
  vec above =
      ((1.529244739e-08f * s + 2.193911480e-05f) * s + 3.574312759e-03f) * s + 1.344679484e-01f;
  vec below =
      ((8.547688945e-07f * s + 3.415717678e-04f) * s + 2.617480167e-02f) * s + 4.678012416e-01f;
  above = (above * s + 1) * x, below = below * s + 1;
  return CPU_SCHEDULE || !NATIVE_EXP ? above / below : above * native_recip(below);
}
#undef tanh
#define tanh score_tanh
#endif

#if MODIFIES
INLINE vec score_mod(const Extras* given, vec score, Spot at, ints* stray) { SCORE_MOD; }
INLINE vec derivative(const Extras* given, vec score, Spot at, ints* stray) { DERIVATIVE; }
#endif
#if MASKS
INLINE ints mask_mod(const Extras* given, Spot at, ints* stray) { MASK_MOD; }
#endif

// In these three, a hidden score is LOWEST, and what a mod makes of it does not count.
INLINE vec after_mask_mod(const Extras* given, vec score, Spot at, ints* stray) {
#if MASKS
  return mask_mod(given, at, stray) != 0 ? score : (vec)LOWEST;
#else
  return score;
#endif
}

INLINE vec after_score_mod(const Extras* given, vec score, Spot at, ints* stray) {
#if MODIFIES
  ints is_visible = score != LOWEST, own = 0;
  vec changed = score_mod(given, score, at, &own);
  *stray |= own & is_visible;
  return is_visible ? changed : score;
#else
  return score;
#endif
}

INLINE vec slope_of_score_mod(const Extras* given, vec score, Spot at) {
#if MODIFIES
  ints ignored = 0;
  return score != LOWEST ? derivative(given, score, at, &ignored) : (vec)0;
#else
  return 1;
#endif
}

// The forward pass ends with this.
INLINE void report_stray(const Extras* given, ints stray) {
#if MODIFIES || MASKS
  is_fine(given, !any_nonzero(stray), BAD_MOD);
#endif
}
