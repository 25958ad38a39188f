/* The same pass in floats, for uint16 and float32 output. It is plain C on every CPU. */
#include "resample.h"

#include <stdlib.h>
#include <string.h>

static inline float clamp(float value, float white) {
    value = value > 0 ? value : 0;
    return value < white ? value : white;
}

/* Each operation is rounded as in `_to_float` of media/pixels.py, so that both give the same bits. */
static void load_yuv(const uint16_t *restrict y, const uint16_t *restrict u, const uint16_t *restrict v,
                     DeepMatrix m, int width, float *restrict r, float *restrict g, float *restrict b) {
    for (ptrdiff_t x = 0; x < width; x++) {
        const float luma = (y[x] * m.widen - m.black) / m.luma_span;
        const float red = (v[x] * m.widen - 32768) * m.red_v, blue = (u[x] * m.widen - 32768) * m.blue_u;
        r[x] = luma + red;
        g[x] = luma - (m.red_weight * red + m.blue_weight * blue) / m.green_weight;
        b[x] = luma + blue;
    }
}

/* Red, green and blue follow each other in `to`, in the target's units. */
static void load(const DeepSource *source, bool is_float, int row, int left, int width, float *to) {
    const uint8_t *first = source->planes[0] + row * source->strides[0];
    if (source->matrix) {
        const uint16_t *u = (const uint16_t *)(source->planes[1] + row * source->strides[1]);
        const uint16_t *v = (const uint16_t *)(source->planes[2] + row * source->strides[2]);
        load_yuv((const uint16_t *)first + left, u + left, v + left, *source->matrix, width, to, to + width,
                 to + 2 * width);
        for (ptrdiff_t x = 0; x < 3 * width; x++) to[x] = clamp(to[x], 1);
        if (!is_float)
            for (ptrdiff_t x = 0; x < 3 * width; x++) to[x] = (float)(int)(to[x] * 65535 + 0.5f);
        return;
    }
    for (ptrdiff_t x = 0; x < width; x++) {
        for (int channel = 0; channel < 3; channel++) {
            const ptrdiff_t place = 3 * (left + x) + channel;
            to[channel * width + x] = is_float ? ((const float *)first)[place] : ((const uint16_t *)first)[place];
        }
    }
}

static void add_row(const float *restrict row, float weight, size_t length, float *restrict sums) {
    for (size_t x = 0; x < length; x++) sums[x] += weight * row[x];
}

static void filter_and_store(const Filter *filter, const float *row, bool is_float, Target to) {
    for (int x = 0; x < filter->outputs; x++) {
        float sums[3] = {0};
        if (filter->taps) {
            const float *weights = filter->float_weights + (size_t)x * filter->taps, *taps = row + filter->starts[x];
            for (int k = 0; k < filter->counts[x]; k++)
                for (int channel = 0; channel < 3; channel++)
                    sums[channel] += weights[k] * taps[channel * filter->span + k];
        } else {
            for (int channel = 0; channel < 3; channel++) sums[channel] = row[channel * filter->span + x];
        }
        for (int channel = 0; channel < 3; channel++) {
            const float real = clamp(sums[channel], is_float ? 1 : 65535);
            const uint16_t whole = (uint16_t)(real + 0.5f);
            uint8_t *sample = to.pixels + x * to.pixel_stride + channel * to.channel_stride;
            if (is_float) memcpy(sample, &real, sizeof real);
            else memcpy(sample, &whole, sizeof whole);
        }
    }
}

bool resample_deep(const Plan *plan, const DeepSource *source, bool is_float, Target target) {
    const Filter *rows = &plan->rows, *columns = &plan->columns;
    const size_t length = 3 * (size_t)columns->span;
    float *filtered = malloc(sizeof(float) * length * (rows->taps + 1));
    if (!filtered) return false;
    float *ring = filtered + length;
    for (int y = 0, loaded = 0; y < rows->outputs; y++) {
        if (rows->taps) {
            const int start = rows->starts[y], count = rows->counts[y];
            for (; loaded < start + count; loaded++)
                load(source, is_float, rows->first + loaded, columns->first, columns->span,
                     ring + loaded % rows->taps * length);
            const float *weights = rows->float_weights + (size_t)y * rows->taps;
            memset(filtered, 0, sizeof(float) * length);
            for (int k = 0; k < count; k++)
                add_row(ring + (start + k) % rows->taps * length, weights[k], length, filtered);
        } else {
            load(source, is_float, rows->first + y, columns->first, columns->span, filtered);
        }
        Target row = target;
        row.pixels += y * target.row_stride;
        filter_and_store(columns, filtered, is_float, row);
    }
    free(filtered);
    return true;
}
