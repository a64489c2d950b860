// What the attention kernels share. They compute softmax(scale * q k^T + bias) v over [batch,
// heads, tokens, width] tensors whose last dimension is contiguous. Several query heads may share a
// key head (grouped-query attention).
//
// The host defines:
//   WIDTH, VALUE_WIDTH   the head dimension of the queries and keys, and of the values, if used
//   BIAS                 the bias's dtype
#include "common/extent.cl"
#include "common/math.cl"
#include "common/philox.cl"

// The result for one part of the keys is the weighted values, then a vector that starts with the
// largest score and the sum of the weights.
#define VALUE_VECTORS ((VALUE_WIDTH + LANES - 1) / LANES)
#define RESULT_SIZE ((VALUE_VECTORS + 1) * LANES)

// Where a head starts in a tensor. A pair numbers a batch and a query head together, and a tensor
// `is_shared` if it has the key heads.
INLINE long start_of(const AttentionLayout* problem, Strides strides, uint pair, bool is_shared) {
  uint head = peel(&pair, problem->heads);
  if (is_shared) peel(&head, problem->group);
  return pair * strides.batch + head * strides.head;
}

// What to subtract before exp(). A query that sees no key gets weights of zero, not NaN.
INLINE vec offset_for(vec top) { return top == LOWEST ? (vec)0 : top; }

// Stores one query's logsumexp, given its largest score and the sum of its weights.
INLINE void put_logsumexp(const AttentionLayout* problem, global scalar* to, scalar top,
                          scalar total) {
  *to = (top + log(total)) * problem->unit;
  if (problem->largest) to[problem->largest] = top * problem->unit;
}

// A bias such as -1e9 on all of a query's keys leaves its logsumexp no digits for the logarithm.
// The weights that a backward pass recomputes then add up to a total other than 1, whose logarithm
// is the query's excess. It is subtracted after the logsumexp.
//
// With a score_mod, the logsumexp may have lost more on its way to base 2. So the backward pass
// finds each query's largest score again, and the excess is all the rest.
#define IS_COARSE(offset) (fabs(offset) > 64)

// The backward pass reads the generator's state from a tensor.
INLINE void remember(Philox state, global long* saved) {
  if (get_global_id(0) == 0) saved[0] = state.seed, saved[1] = state.offset;
}
