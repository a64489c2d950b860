// The conversions and choices that torch_ocl/_codegen/arithmetic.py writes.
#include "common/math.cl"

#define to_vec TO_VEC
#define to_ints WIDE(convert_int)
#define to_longs WIDE(convert_long)
#define to_bool(comparison) (to_ints(comparison) & 1)

#define where_vec(flag, a, b) (TO_MASK(flag) != 0 ? (a) : (b))
#define where_ints(flag, a, b) ((flag) != 0 ? (a) : (b))
#define where_longs(flag, a, b) (to_longs(flag) != 0 ? (a) : (b))
