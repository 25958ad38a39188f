/* The filters, and the loop over rows. */
#include "resample.h"

#include <stdlib.h>

bool axis_is_valid(Axis axis) {
    return axis.start >= 0 && axis.start <= MAX_SIDE && axis.length > 0 && axis.length <= MAX_SIDE &&
           axis.scaled_length > 0 && axis.scaled_length <= MAX_SIDE &&
           axis.length <= axis.scaled_length * MAX_SHRINK && axis.window_start >= 0 &&
           axis.window_length > 0 && axis.window_length <= axis.scaled_length - axis.window_start;
}

/* A triangle as wide as two outputs or two samples, whichever is more, cut off at the ends of the axis.
 * No weight depends on the window, so a window has the same bytes as that part of the whole. */
static bool filter_init(Filter *filter, Axis axis) {
    filter->outputs = axis.window_length;
    if (axis.length == axis.scaled_length) {
        filter->first = axis.start + axis.window_start;
        filter->span = axis.window_length;
        return true;
    }
    /* In units that put the centres of both samples and outputs on whole numbers. */
    const int64_t sample = 2 * axis.scaled_length, output = 2 * axis.length;
    const int64_t radius = sample > output ? sample : output;
    filter->taps = round_up((int)((2 * radius + sample - 1) / sample), 2);
    /* No weight exceeds 4/3 over the shrink factor, so a pair still adds up to less than 256. */
    while (axis.length >= (6 * axis.scaled_length) << filter->shift) filter->shift++;
    filter->starts = malloc(sizeof(int) * filter->outputs);
    filter->counts = malloc(sizeof(int) * filter->outputs);
    filter->weights = calloc(filter->outputs, filter->taps);
    filter->float_weights = malloc(sizeof(float) * filter->outputs * filter->taps);
    if (!filter->starts || !filter->counts || !filter->weights || !filter->float_weights) return false;

    int first = 0, start = 0, end = 0;
    for (int i = 0; i < filter->outputs; i++) {
        const int64_t centre = output * (axis.window_start + i) + output / 2 - sample / 2;
        while (start * sample <= centre - radius) start++;
        while (end < axis.length && end * sample < centre + radius) end++;
        if (i == 0) first = start;
        filter->starts[i] = start - first;
        filter->counts[i] = end - start;

        int64_t total = 0, so_far = 0;
        for (int j = start; j < end; j++) total += radius - llabs(j * sample - centre);
        /* Rounding the running sum makes the weights add up exactly, so that flat areas stay as they are. */
        const double share = 1 / (double)total, scale = share * (1 << (WEIGHT_BITS + filter->shift));
        uint8_t *weights = filter->weights + (size_t)i * filter->taps;
        for (int j = start, given = 0; j < end; j++) {
            const int64_t weight = radius - llabs(j * sample - centre);
            filter->float_weights[(size_t)i * filter->taps + j - start] = (float)((double)weight * share);
            so_far += weight;
            const int due = (int)((double)so_far * scale + 0.5);
            weights[j - start] = (uint8_t)(due - given);
            given = due;
        }
    }
    filter->first = axis.start + first;
    filter->span = end - first;
    return true;
}

static void filter_clear(Filter *filter) {
    free(filter->starts);
    free(filter->counts);
    free(filter->weights);
    free(filter->float_weights);
}

Plan *plan_new(Axis rows, Axis columns, const Kernels *kernels) {
    Plan *plan = calloc(1, sizeof(Plan));
    if (!plan) return NULL;
    plan->kernels = kernels;
    if (filter_init(&plan->rows, rows) && filter_init(&plan->columns, columns)) {
        if (!plan->columns.taps || (plan->arranged = kernels->arrange(&plan->columns))) return plan;
    }
    plan_free(plan);
    return NULL;
}

void plan_free(Plan *plan) {
    filter_clear(&plan->rows);
    filter_clear(&plan->columns);
    free(plan->arranged);
    free(plan);
}

static void load_plane(const uint8_t *restrict from, int width, int8_t *restrict to) {
    for (int x = 0; x < width; x++) to[x] = (int8_t)(from[x] - 128);
}

static void load(const Kernels *kernels, const Source *source, int row, int left, int width, Row to) {
    const uint8_t *first = source->planes[0] + row * source->strides[0];
    if (!source->planes[1]) {
        kernels->load_rgb(first + 3 * left, width, to);
        return;
    }
    if (!source->matrix) {
        for (int channel = 0; channel < 3; channel++)
            load_plane(source->planes[channel] + row * source->strides[channel] + left, width,
                       to.samples + channel * to.pitch);
        return;
    }
    const uint8_t *u = source->planes[1] + (row >> source->chroma_shift) * source->strides[1];
    const uint8_t *v = source->planes[2] + (row >> source->chroma_shift) * source->strides[2];
    kernels->load_yuv(first + left, u + left / 2, v + left / 2, source->matrix, width, to);
}

bool resample(const Plan *plan, const Source *source, Target target) {
    const Kernels *kernels = plan->kernels;
    const Filter *rows = &plan->rows, *columns = &plan->columns;
    const int skipped = columns->first % 2; /* loading starts on a chroma sample */
    const int left = columns->first - skipped, width = columns->span + skipped;
    const int pitch = round_up(width, BLOCK), out_pitch = round_up(columns->outputs, BLOCK);
    const int slots = rows->taps ? rows->taps : 1;

    /* The horizontal filter's zero weights reach past a channel's end: into the next, or into this padding. */
    const size_t row_bytes = 3 * (size_t)pitch, padding = round_up(columns->taps, BLOCK) + BLOCK;
    int8_t *scratch = calloc(1, BLOCK + (slots + 1) * row_bytes + padding + 3 * (size_t)out_pitch);
    if (!scratch) return false;
    int8_t *ring = scratch + (-(uintptr_t)scratch) % BLOCK, *filtered = ring + slots * row_bytes;
    const Row resized = {filtered + row_bytes + padding, out_pitch};

    for (int y = 0, loaded = 0; y < rows->outputs; y++) {
        Row row = {filtered, pitch};
        if (rows->taps) {
            const int start = rows->starts[y], count = rows->counts[y], pairs = (count + 1) / 2;
            for (; loaded < start + count; loaded++) {
                const Row slot = {ring + loaded % slots * row_bytes, pitch};
                load(kernels, source, rows->first + loaded, left, width, slot);
            }
            const int8_t *taps[2 * MAX_SHRINK];
            for (int k = 0, slot = start % slots; k < 2 * pairs; k++, slot = slot + 1 < slots ? slot + 1 : 0)
                taps[k] = ring + slot * row_bytes;
            const uint8_t *weights = rows->weights + (size_t)y * rows->taps;
            kernels->vertical(taps, weights, pairs, rows->shift, 3 * pitch, filtered);
        } else {
            load(kernels, source, rows->first + y, left, width, row);
        }
        row.samples += skipped;
        if (columns->taps) {
            kernels->horizontal(columns, plan->arranged, row, resized);
            row = resized;
        }
        uint8_t *to = target.pixels + y * target.row_stride;
        kernels->store(row, columns->outputs, to, target.pixel_stride, target.channel_stride);
    }
    free(scratch);
    return true;
}
