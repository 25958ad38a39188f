/* The kernels in plain C. They define the bytes, and their loops are shaped for a compiler to vectorise. */
#include "resample.h"

#include <stdlib.h>
#include <string.h>

enum { STRIP = 8 * BLOCK }; /* sums are kept on the stack for this many samples at a time */

static inline int8_t clip(int16_t value) { return (int8_t)(value < -128 ? -128 : value > 127 ? 127 : value); }
static inline int16_t scaled(int16_t centred, int16_t coefficient) {
    return (int16_t)(((int16_t)(centred * 8) * coefficient) >> 16);
}
static inline int16_t pair_sum(int8_t a, uint8_t weight_a, int8_t b, uint8_t weight_b, int shift) {
    /* A pair's weights add up to at most 255, so this fits, and the compiler may keep to 16 bits. */
    const int16_t sum = (int16_t)(a * weight_a + b * weight_b + (1 << shift >> 1));
    return (int16_t)(sum >> (shift & 15));
}
static inline void finish(const int16_t *sums, int length, int8_t *restrict to) {
    for (int x = 0; x < length; x++) to[x] = clip((int16_t)(sums[x] + (1 << WEIGHT_BITS >> 1)) >> WEIGHT_BITS);
}

static inline void convert(uint8_t y, uint8_t u, uint8_t v, Matrix m, int8_t *red, int8_t *green, int8_t *blue) {
    const int16_t luma = scaled(y - m.black, m.luma) - 128;
    *red = clip(luma + scaled(v - 128, m.red_v));
    *green = clip(luma + scaled(u - 128, m.green_u) + scaled(v - 128, m.green_v));
    *blue = clip(luma + scaled(u - 128, m.blue_u));
}

static void load_yuv(const uint8_t *restrict y, const uint8_t *restrict u, const uint8_t *restrict v,
                     const Matrix *matrix, int width, Row to) {
    const Matrix m = *matrix;
    int8_t *red = to.samples, *green = red + to.pitch, *blue = green + to.pitch;
    const ptrdiff_t half = width / 2;
    for (ptrdiff_t i = 0; i < half; i++) {
        convert(y[2 * i], u[i], v[i], m, red + 2 * i, green + 2 * i, blue + 2 * i);
        convert(y[2 * i + 1], u[i], v[i], m, red + 2 * i + 1, green + 2 * i + 1, blue + 2 * i + 1);
    }
    if (width % 2) convert(y[2 * half], u[half], v[half], m, red + 2 * half, green + 2 * half, blue + 2 * half);
}

static void load_rgb(const uint8_t *restrict packed, int width, Row to) {
    for (ptrdiff_t x = 0; x < width; x++)
        for (int channel = 0; channel < 3; channel++)
            to.samples[channel * to.pitch + x] = (int8_t)(packed[3 * x + channel] - 128);
}

static void vertical(const int8_t *const *rows, const uint8_t *weights, int pairs, int shift, int length,
                     int8_t *to) {
    for (int x = 0; x < length; x += STRIP) {
        const int strip = smaller(STRIP, length - x);
        int16_t sums[STRIP] = {0};
        for (int k = 0; k < 2 * pairs; k += 2) {
            const int8_t *a = rows[k] + x, *b = rows[k + 1] + x;
            for (int i = 0; i < strip; i++) sums[i] += pair_sum(a[i], weights[k], b[i], weights[k + 1], shift);
        }
        finish(sums, strip, to + x);
    }
}

/* The weights as taps x outputs. */
static void *arrange(const Filter *filter) {
    uint8_t *weights = malloc((size_t)filter->taps * filter->outputs);
    for (size_t k = 0; weights && k < (size_t)filter->taps; k++)
        for (size_t i = 0; i < (size_t)filter->outputs; i++)
            weights[k * filter->outputs + i] = filter->weights[i * filter->taps + k];
    return weights;
}

static void horizontal(const Filter *filter, const void *arranged, Row from, Row to) {
    const int shift = filter->shift;
    for (int x = 0; x < filter->outputs; x += STRIP) {
        const int strip = smaller(STRIP, filter->outputs - x);
        int16_t sums[3][STRIP] = {{0}};
        for (int k = 0; k < filter->taps; k += 2) {
            /* Only this gather is scalar. */
            int8_t pairs[3][2 * STRIP];
            for (ptrdiff_t i = 0; i < strip; i++)
                for (int channel = 0; channel < 3; channel++)
                    memcpy(&pairs[channel][2 * i], from.samples + channel * from.pitch + k + filter->starts[x + i], 2);
            const uint8_t *a = (const uint8_t *)arranged + (size_t)k * filter->outputs + x, *b = a + filter->outputs;
            for (int channel = 0; channel < 3; channel++)
                for (ptrdiff_t i = 0; i < strip; i++)
                    sums[channel][i] += pair_sum(pairs[channel][2 * i], a[i], pairs[channel][2 * i + 1], b[i], shift);
        }
        for (int channel = 0; channel < 3; channel++) finish(sums[channel], strip, to.samples + channel * to.pitch + x);
    }
}

static inline void scatter(Row from, int width, uint8_t *restrict to, ptrdiff_t pixel_stride,
                           ptrdiff_t channel_stride) {
    for (ptrdiff_t x = 0; x < width; x++)
        for (int channel = 0; channel < 3; channel++)
            to[x * pixel_stride + channel * channel_stride] = (uint8_t)(from.samples[channel * from.pitch + x] + 128);
}

/* Each usual layout gets a copy of the loop with constant strides. */
static void store(Row from, int width, uint8_t *to, ptrdiff_t pixel_stride, ptrdiff_t channel_stride) {
    if (pixel_stride == 1) scatter(from, width, to, 1, channel_stride);
    else if (pixel_stride == -1) scatter(from, width, to, -1, channel_stride);
    else if (pixel_stride == 3 && channel_stride == 1) scatter(from, width, to, 3, 1);
    else if (pixel_stride == -3 && channel_stride == 1) scatter(from, width, to, -3, 1);
    else scatter(from, width, to, pixel_stride, channel_stride);
}

const Kernels portable_kernels = {"portable", load_yuv, load_rgb, vertical, arrange, horizontal, store};
