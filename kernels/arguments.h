// The structs that kernels take as arguments, and the constants that they share with the host. This
// file is both C++ and OpenCL C, and Python reads it too (torch_ocl/_ops/_arguments.py).
//
// A struct names its padding, since GPU compilers copy implicit padding through memory. Where a
// field is a pair, it is height then width. A constant is a macro only if an #if tests it.
#ifdef __cplusplus
#pragma once
#include <runtime/opencl.h>
namespace ocl {
using uint = cl_uint;
using int4 = cl_int4;
#else
typedef long int64_t;
typedef ulong uint64_t;
#endif

// A dimension's size, prepared so that dividing by it is a multiplication and a shift.
typedef struct Extent {
  uint size, magic, shift;
#ifdef __cplusplus
  Extent(int64_t size = 1);  // NOLINT: a size converts implicitly
#endif
} Extent;

// A random generator's state.
typedef struct {
  uint64_t seed, offset;
} Philox;

// Pointwise and indexing kernels cut the innermost dimension into runs. A slot is one run of a row.
typedef struct {
  uint rank, slots, length, run, slots_per_item;
  uint apart;              // pointwise: the step between a slot's elements
  uint whole_rows, wraps;  // indexing: whether indices stay the same along a run; may be negative
} Runs;

enum { INDEXING_DIMS = 6 };
typedef struct {
  int64_t offset, repeat_stride;
  int64_t size, step;  // of the dimension that an index tensor points into
  int stride[INDEXING_DIMS];
} IndexingOperand;

// Reductions; see reduce/access.cl. TAG is the place of the output's offset on the kept side, and
// of the element's index on the reduced side.
enum { REDUCE_DIMS = 4, TAG = 4 };
typedef struct {
  int64_t of[5];  // the four inputs, and the tag
} Offsets;

typedef struct {
  Offsets stride[REDUCE_DIMS];
  int64_t length;  // of the innermost dimension
  Extent extent[REDUCE_DIMS];
  uint rank, slots, run, apart;
} ReduceSide;

typedef struct {
  ReduceSide kept, reduced;
  Offsets lane_stride;
  int64_t outputs, field_stride;
  int64_t read_at, write_at;  // among the partial results; negative for the inputs and the outputs
  uint across, team, slots_per_part;
  uint whole, magic;  // gpu: whether vectors are aligned, and as in TeamRows
  Extent tiles;       // work-groups for each part
} ReducePlan;

// See channel_norm.cl. A channel's vectors form rows, and lie `step` apart within one.
typedef struct {
  Extent row, blocks, parts, group;  // blocks: work-groups for each part; group: its channels
  uint step, row_stride, channel_stride, image_stride, field_stride;
  uint images, channels, groups, count;  // count: the elements of a group
  uint vectors, vectors_per_part, team, measures, applies;
} ChannelNorm;

typedef struct {
  int64_t count, length, inner;
  int members;
  uint magic;  // (i * magic) >> 20 is i / length, for a place i in a staged block
} TeamRows;

// How far apart a sort's rows, and a row's stretches, are stored.
typedef struct {
  int row, stretch;
} Spacing;

// The target is contiguous along x, and the source along y.
typedef struct {
  int width, height, to_stride, from_stride;
  Extent tiles_x, tiles_y, batch[2];
  int to_batch[2], from_batch[2];
} Transposition;

// Products; see gemm/problem.cl.
typedef struct {
  Extent extent[4];
  int size, rank;
  int padding, unused;  // the last indices of the first dimension may stand for no element
} GemmAxis;

// A place is an element's offset (x) and its position in the image (y, z and w).
typedef struct {
  int4 outer[4], depth[4];  // the step of each dimension of m or n, and of k
  int4 origin, limit;
  int64_t base, batch_stride;
  int lowest, highest;       // the offsets that lie within the tensor
  int along_depth, bounded;  // whether k is the contiguous index; whether there is an image
} GemmOperand;

typedef struct {
  GemmAxis m, n, k;
  GemmOperand a, b;
  int4 result_m[4], result_n[4];  // steps in out (x) and in the addend (y)
  int64_t out_base, out_batch_stride, addend_base, addend_batch_stride;
  Extent tiles_m, tiles_n, splits;
  int tile_m, tile_n, split_k;
} Gemm;
#ifdef __cplusplus
// Microsoft's compiler does not align an int4 by itself, as OpenCL C does.
static_assert(sizeof(GemmAxis) % 16 == 0 && sizeof(GemmOperand) % 16 == 0 && sizeof(Gemm) == 784);
#endif

typedef struct {
  int64_t batch_stride, channel_stride;  // of the image
  int64_t coefficient_stride, tile_step, channel_step;
  int row_stride, stride, height, width, top, left, channels, first_tile, channels_first, items;
  Extent tiles, vectors, across, down;
} WinogradLayout;

// A line of levels, and the room for a line of x with a vector of its totals; see packed/cpu.cl.
enum { PACKED_LINE = 128, ARRANGED_LINE = PACKED_LINE + 16 };

// What one step along each dimension moves in an operand of a plain convolution.
typedef struct {
  int64_t image, channel, depth, y, x;
} ConvolutionSteps;

// result[image, channel, y, x] is the sum over `depth` planes of a window of `rows` by `columns`,
// times the pixels under it from [y + top, x + left] on. The window starts at `origin`.
typedef struct {
  ConvolutionSteps pixels, window;
  int64_t origin;
  int depth, rows, columns, height, width, top, left, unused;
} PlainConvolution;

// A strip of several rows has no dilation, and the stride STEP.
typedef struct {
  int in[2], out[2], stride[2], padding[2], dilation[2];
  Extent spread[2];          // how far apart the input's pixels count, with zeros between them
  Extent channels, columns;  // the latter are the filter's
  int flipped;
  int pitch;  // of the output's rows. A FOLDED output's only row counts as several of this length.
} DepthwiseFilter;

typedef struct {
  Extent columns, rows;  // of an image's strips
  int count;
} Strips;

typedef struct {
  int64_t batch, row, column;  // strides
  int rows, columns;
} MatrixShape;

typedef struct {
  int64_t batch, head, token;
} Strides;

typedef struct {
  Strides q, k, v, out, bias;
  int64_t bias_key;
  int64_t largest;  // if not zero, how far a query's largest score lies behind its logsumexp
  int queries, keys, causal;
  float unit;           // the factor that gives both of those their base
  Extent heads, group;  // query heads: all of them, and those for one key head
} AttentionLayout;

// The strides of a list's counts, [batch, head, row], and of its blocks, which have `most` in a
// row.
typedef struct {
  int counts[3], blocks[4], most;
} BlockList;

// Which tokens see each other; see attention/walk.cl. A block is a listed one, or a page.
enum { BAD_OFFSETS, BAD_COUNT, BAD_PAGE, BAD_BLOCK, BAD_MOD, ATTENTION_ERRORS };
typedef struct {
  int64_t messages[ATTENTION_ERRORS];
  int64_t key_page, value_page;  // strides
  BlockList partial, full;
  Extent own_shares, shares;  // the work-groups for a block of own tokens; the turns for another
  int own_block_size, block_size, most_blocks, most_pages;
  int behind, ahead, from_the_end;
  int alignment;  // of a walk's first token
  int sequences, added_keys;
} Visibility;

typedef struct {
  Strides grad, dq, dk, dv;
} GradientStrides;

// The pixels of a tile, or of its stage; see common/tile.cl.
typedef struct {
  int size[2];
  float inverse[2];
} Box;

typedef struct {
  Box results, stage;
  Extent tiles[2];
  int planes, planes_per_tile;
} Tiling;

// Both images are contiguous [planes, height, width, depth]. Channels count as planes or, stored
// last, as depth.
typedef struct {
  int in[2], out[2], window[2], stride[2], padding[2], dilation[2];
  int depth, adaptive, items;
  Extent vectors, columns, rows;
} Pooling;

// Along one dimension, result i draws on the sources from (i * step + begin) / divisor up to
// (i * step + end) / divisor, of those that exist. There are at most `most`.
typedef struct {
  int step, begin, end;
  Extent divisor;
  int sources, results, most;
} Reach;

typedef struct {
  Tiling tiling;
  Reach reach[2], windows[2];  // of this pass, and of the forward pass
  int padding[2], dilation[2];
  int is_block;  // whether each stage is one aligned block of the source
} TiledPooling;

// Windows that slide along one dimension, for pooling volumes and for padding.
typedef struct {
  Extent in, out;
  int size, stride, padding, dilation;  // a size of 0 adapts
} WindowAxis;

typedef struct {
  WindowAxis z, y, x;
} WindowAxes;

typedef struct {
  Extent size, stride;
  int taps, dilation, padding, windows;
} FoldAxis;

enum Filter { NEAREST, NEAREST_EXACT, LINEAR, CUBIC, SMOOTH_LINEAR, SMOOTH_CUBIC, SMOOTH_LANCZOS };

// Each output has a span of inputs and room for `taps` weights; after the outputs' spans come the
// inputs' spans of outputs.
typedef struct {
  Extent in, out;
  int filter, taps, spans_at, weights_at;
} ResampleAxis;

typedef struct {
  ResampleAxis z, y, x;
} ResampleAxes;

// The sizes or the strides of a batch of volumes.
typedef struct {
  int64_t n, c, z, y, x;
} Volume;

typedef struct {
  Volume size, stride;
  int64_t points, padding, corners;  // of each grid; PyTorch's padding_mode and align_corners
} GridSampling;

// What a bin of a region of interest gives; see vision/bins.cl.
#define BIN_INTERPOLATED 0
#define BIN_LARGEST 1
#define BIN_MEAN 2

typedef struct {
  int64_t batch, height, width, channels, aligned;  // the channels are the result's
  Extent rows, columns;                             // of bins
} RegionPooling;

typedef struct {
  Extent down, across, words;  // an image's tiles, and a tile's marks
} RegionTiles;

// A block of a deformable convolution; see vision/deform.cl. `shared` channels have the same
// offsets, and `grouped` channels the same weights.
typedef struct {
  int64_t samples;
  int origin[2], stride[2], dilation[2], shared;
  Extent height, width, out[2], filter[2], groups, grouped, lanes;
} Deformation;

// How sparse/rows.cl combines a row's terms. The last finds the first entry with a given term.
#define SPARSE_SUM 0
#define SPARSE_LARGEST 1
#define SPARSE_SMALLEST 2
#define SPARSE_FIRST_EQUAL 3

// In bitsandbytes' optimizers, a state becomes `keep` times itself, plus `take` times the gradient
// or its square.
enum { RULE_ADAM, RULE_ADEMAMIX, RULE_MOMENTUM, RULE_LION, RULE_RMSPROP, RULE_ADAGRAD };
typedef struct {
  float gradient_scale, rate, decay, epsilon, alpha, correction[2], keep[3], take[3];
  int skips_zeros;
} OptimizerStep;

enum { BAG_SUM, BAG_MEAN, BAG_MAX };  // as PyTorch numbers embedding_bag's modes
enum { CTC_MARGIN = 2 };              // states at each end of a row of the lattice
enum { FINE_ROOTS = 1024 };           // of unity, in the first of an FFT's two tables
enum { TALLIED_PER_GROUP = 16384 };   // the elements of a histogram that a work-group counts

enum { MOMENT_ROWS = 32 };     // the pixels whose statistics a convolution takes together
enum { MOST_INSERTED = 64 };   // keys that a CPU's sort keeps by insertion, and not by radix
enum { SEGMENT_PIECE = 256 };  // the rows of a long segment that a work-item combines

#ifdef __cplusplus
}  // namespace ocl
#endif
