/* Crops, converts to RGB, resizes and mirrors a frame in one pass, a row at a time.
 *
 *   load        a source row, from YUV or packed RGB, into a ring of the rows that the vertical filter spans
 *   vertical    filter the ring into one row
 *   horizontal  filter that row
 *   store       it into the caller's array
 *
 * Colour is converted before resizing, because out-of-gamut values must be clipped first to agree with
 * a resize of the whole RGB frame. For uint8, arithmetic is on integers, so every set of kernels gives the
 * same bytes.
 */
#ifndef VIDPREP_RESAMPLE_H
#define VIDPREP_RESAMPLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    BLOCK = 32,        /* pixels in a vector; scratch rows are padded to whole blocks, and one more */
    WEIGHT_BITS = 7,   /* an output's weights add up to 1 << (WEIGHT_BITS + Filter.shift) */
    MAX_SHRINK = 256,  /* beyond this, rounding each pair of taps could add up to more than a level */
    MAX_SIDE = 1 << 20,
};

/* Of the samples from `start` to `start + length`, resized to `scaled_length`, the window is kept. */
typedef struct {
    int start, length, scaled_length, window_start, window_length;
} Axis;

/* An antialiased bilinear filter. Taps are applied in pairs, each pair's sum rounded by `shift` bits. */
typedef struct {
    int first, span;   /* the source samples that it reads */
    int outputs;
    int taps;          /* even; 0 if the axis is only cropped */
    int shift;         /* keeps the weights precise where there are many */
    int *starts;       /* of each output's taps, from `first`; they never fall */
    int *counts;       /* of each output's taps, without the zeros that pad them to `taps` */
    uint8_t *weights;  /* outputs x taps */
    float *float_weights; /* the same, adding up to 1 */
} Filter;

/* Each channel is the sum of (8 * centred sample * coefficient) >> 16, as in libswscale on x86. */
typedef struct {
    int16_t black, luma, red_v, green_u, green_v, blue_u;
} Matrix;

/* A scratch row: red, green and blue, `pitch` bytes apart. Samples are signed (less 128), since the
 * multiply-add instructions take one signed operand and the weights need all 8 bits. */
typedef struct {
    int8_t *samples;
    ptrdiff_t pitch;
} Row;

typedef struct {
    const char *name;
    /* `width` pixels, the first of which starts a chroma sample */
    void (*load_yuv)(const uint8_t *y, const uint8_t *u, const uint8_t *v, const Matrix *matrix, int width, Row to);
    void (*load_rgb)(const uint8_t *packed, int width, Row to);
    /* `length` is in whole blocks */
    void (*vertical)(const int8_t *const *rows, const uint8_t *weights, int pairs, int shift, int length, int8_t *to);
    /* The filter laid out for `horizontal`, to be given to free(); NULL if memory ran out */
    void *(*arrange)(const Filter *filter);
    void (*horizontal)(const Filter *filter, const void *arranged, Row from, Row to);
    void (*store)(Row from, int width, uint8_t *to, ptrdiff_t pixel_stride, ptrdiff_t channel_stride);
} Kernels;

extern const Kernels portable_kernels;
const Kernels *avx2_kernels(void); /* NULL if this CPU or this build has none */

/* What is computed once for all the frames of a sample. Threads can share it. */
typedef struct {
    const Kernels *kernels;
    Filter rows, columns;
    void *arranged;
} Plan;

/* Y, U and V with chroma at half the width. With no matrix: R, G and B, or packed RGB in the only plane. */
typedef struct {
    const uint8_t *planes[3];
    ptrdiff_t strides[3];
    int chroma_shift; /* 1 if chroma is at half the height too */
    const Matrix *matrix;
} Source;

/* Samples are multiplied by `widen` to make them 16-bit. The weights are each colour's share of luma. */
typedef struct {
    float widen, black, luma_span, red_v, blue_u, red_weight, green_weight, blue_weight;
} DeepMatrix;

/* Y, U and V of uint16, all at full size. With no matrix: packed RGB of the target's type, in the only plane. */
typedef struct {
    const uint8_t *planes[3];
    ptrdiff_t strides[3];
    const DeepMatrix *matrix;
} DeepSource;

/* Strides are in bytes. They can be negative or swapped, which is how frames are mirrored and turned. */
typedef struct {
    uint8_t *pixels;
    ptrdiff_t row_stride, pixel_stride, channel_stride;
} Target;

bool axis_is_valid(Axis axis);
Plan *plan_new(Axis rows, Axis columns, const Kernels *kernels); /* NULL if memory ran out */
void plan_free(Plan *plan);
bool resample(const Plan *plan, const Source *source, Target target); /* false if memory ran out */
bool resample_deep(const Plan *plan, const DeepSource *source, bool is_float, Target target); /* or else uint16 */

static inline int round_up(int number, int step) { return (number + step - 1) / step * step; }
static inline int smaller(int a, int b) { return a < b ? a : b; }

#endif
