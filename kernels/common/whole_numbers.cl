// What generated code computes with, where it has integers and bools beside its floats.
#include "common/words.cl"

ACCESSORS_AS(b8, int)
ACCESSORS_AS(u8, int)
ACCESSORS_AS(i8, int)
ACCESSORS_AS(i16, int)
ACCESSORS_AS(i32, int)
ACCESSORS_AS(i64, long)
INTEGER_DIVISION_AND_POWER(ints, _ints)
INTEGER_DIVISION_AND_POWER(longs, _longs)
