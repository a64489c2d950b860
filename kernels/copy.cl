// Concatenation. The output is `rows` rows, and each input is one run of every row. A work-group
// copies one chunk of one input, whose extra words are its run's start and its rows' pitch.
#include "common/tensor_table.cl"

ENTRY join(Table table BUFFERS(BUFFER_PARAMETER), OUT(T, out), uint rows, uint out_pitch) {
  Chunk chunk = chunk_of(&table, GROUP_ID);
  global BITS(T)* from = TENSOR_OF(T, chunk, 0);
  long begin = chunk.begin, end = chunk.end;
  uint run = chunk.entry[0] / rows, pitch = extra_word(&chunk, 1);
  out += extra_word(&chunk, 0);
#if CPU_SCHEDULE
  for (long i = begin; run == 1 && i < end; ++i) out[i * out_pitch] = from[i * pitch];
  for (uint i = begin, row = i / run; run > 1 && i < end; ++row) {
    uint column = i - row * run, count = min(run - column, (uint)end - i), k = 0;
    global BITS(T)*source = from + row * pitch + column, *target = out + row * out_pitch + column;
    for (; k + LANES <= count; k += LANES) STORE_LANES(LOAD_LANES(source + k), target + k);
    COLD_LOOP for (; k < count; ++k) target[k] = source[k];
    i += count;
  }
#else
  BITS(T) held[CHUNK / GROUP];
  uint places[CHUNK / GROUP], own = begin + get_local_id(0);
  EACH(k, CHUNK / GROUP) {
    uint i = min(own + k * GROUP, (uint)end - 1), row = i / run, column = i - row * run;
    held[k] = from[row * pitch + column], places[k] = row * out_pitch + column;
  }
  EACH(k, CHUNK / GROUP) {
    if (own + k * GROUP < end) out[places[k]] = held[k];
  }
#endif
}
