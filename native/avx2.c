/* The kernels for AVX2. Only these functions are compiled for it, so the module loads on any x86 CPU.
 *
 * Loads and stores never pass the end of the caller's rows: the last block overlaps the one before it.
 */
#include "resample.h"

#if defined(__x86_64__) && defined(__GNUC__)

#include <immintrin.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL static __attribute__((target("avx2")))
#define INLINE static inline __attribute__((target("avx2"), always_inline))

enum { LANE = 16 }; /* byte shuffles stay within each half of a vector */
typedef __m256i Vector;

INLINE Vector get(const void *from) { return _mm256_loadu_si256(from); }
INLINE void put(void *to, Vector value) { _mm256_storeu_si256(to, value); }
INLINE Vector get_lanes(const void *low, const void *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(low)), _mm_loadu_si128(high), 1);
}
INLINE Vector toggle_sign(Vector bytes) { return _mm256_xor_si256(bytes, _mm256_set1_epi8(-128)); }
INLINE Vector shift_rounding(Vector words, int bits) {
    return bits ? _mm256_mulhrs_epi16(words, _mm256_set1_epi16((short)(1 << (15 - bits)))) : words;
}
INLINE Vector finish(Vector low, Vector high) {
    return _mm256_packs_epi16(shift_rounding(low, WEIGHT_BITS), shift_rounding(high, WEIGHT_BITS));
}

/* A vector whose byte j, in both lanes, is f(j, argument). */
#define LANE_OF(f, a) \
    f(0, a), f(1, a), f(2, a), f(3, a), f(4, a), f(5, a), f(6, a), f(7, a), f(8, a), f(9, a), f(10, a), f(11, a), \
        f(12, a), f(13, a), f(14, a), f(15, a)
#define BYTES(f, a) _mm256_setr_epi8(LANE_OF(f, a), LANE_OF(f, a))
#define INTERLEAVED(j, _) ((j) / 2 + (j) % 2 * 8)
#define BACKWARDS(j, _) (15 - (j))
#define EVERY_THIRD(j, phase) ((j) % 3 == (phase) ? -1 : 0)
/* 16 packed pixels fill three lanes, and each channel has one sample at each of the 16 places in them. */
#define PLACE_OF_PIXEL(j, channel) ((3 * (j) + (channel)) % 16)
#define PIXEL_AT_PLACE(j, channel) ((((channel) + 15 - (j)) % 3 * 16 + (j)) / 3)

/* Bytes 0, 3, 6... from a; bytes 1, 4, 7... from b; the others from c. */
INLINE Vector thirds(Vector a, Vector b, Vector c) {
    return _mm256_blendv_epi8(_mm256_blendv_epi8(a, b, BYTES(EVERY_THIRD, 1)), c, BYTES(EVERY_THIRD, 2));
}

INLINE Vector centred_chroma(const uint8_t *from) {
    const Vector words = _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
    return _mm256_sub_epi16(_mm256_slli_epi16(words, 3), _mm256_set1_epi16(128 * 8));
}

INLINE void put_channel(int8_t *to, Vector even, Vector odd, Vector chroma) {
    const Vector bytes = _mm256_packs_epi16(_mm256_add_epi16(even, chroma), _mm256_add_epi16(odd, chroma));
    put(to, _mm256_shuffle_epi8(bytes, BYTES(INTERLEAVED, 0)));
}

KERNEL void load_yuv(const uint8_t *y, const uint8_t *u, const uint8_t *v, const Matrix *matrix, int width,
                     Row to) {
    const int done = width < BLOCK ? 0 : width / 2 * 2;
    const Vector black = _mm256_set1_epi16((short)(matrix->black * 8)), gain = _mm256_set1_epi16(matrix->luma);
    const Vector red_v = _mm256_set1_epi16(matrix->red_v), blue_u = _mm256_set1_epi16(matrix->blue_u);
    const Vector green_u = _mm256_set1_epi16(matrix->green_u), green_v = _mm256_set1_epi16(matrix->green_v);
    for (int next = 0; next < done; next += BLOCK) {
        const size_t x = smaller(next, done - BLOCK);
        const Vector luma = get(y + x), cb = centred_chroma(u + x / 2), cr = centred_chroma(v + x / 2);
        Vector even = _mm256_maddubs_epi16(luma, _mm256_set1_epi16(8));
        Vector odd = _mm256_maddubs_epi16(luma, _mm256_set1_epi16(8 << 8));
        even = _mm256_sub_epi16(_mm256_mulhi_epi16(_mm256_sub_epi16(even, black), gain), _mm256_set1_epi16(128));
        odd = _mm256_sub_epi16(_mm256_mulhi_epi16(_mm256_sub_epi16(odd, black), gain), _mm256_set1_epi16(128));
        const Vector green = _mm256_add_epi16(_mm256_mulhi_epi16(cb, green_u), _mm256_mulhi_epi16(cr, green_v));
        put_channel(to.samples + x, even, odd, _mm256_mulhi_epi16(cr, red_v));
        put_channel(to.samples + to.pitch + x, even, odd, green);
        put_channel(to.samples + 2 * to.pitch + x, even, odd, _mm256_mulhi_epi16(cb, blue_u));
    }
    if (done < width) {
        const Row rest = {to.samples + done, to.pitch};
        portable_kernels.load_yuv(y + done, u + done / 2, v + done / 2, matrix, width - done, rest);
    }
}

KERNEL void load_rgb(const uint8_t *packed, int width, Row to) {
    if (width < BLOCK) {
        portable_kernels.load_rgb(packed, width, to);
        return;
    }
    for (int next = 0; next < width; next += BLOCK) {
        const size_t x = smaller(next, width - BLOCK);
        const uint8_t *from = packed + 3 * x;
        const Vector a = toggle_sign(get_lanes(from, from + 3 * LANE));
        const Vector b = toggle_sign(get_lanes(from + LANE, from + 4 * LANE));
        const Vector c = toggle_sign(get_lanes(from + 2 * LANE, from + 5 * LANE));
        put(to.samples + x, _mm256_shuffle_epi8(thirds(a, c, b), BYTES(PLACE_OF_PIXEL, 0)));
        put(to.samples + to.pitch + x, _mm256_shuffle_epi8(thirds(b, a, c), BYTES(PLACE_OF_PIXEL, 1)));
        put(to.samples + 2 * to.pitch + x, _mm256_shuffle_epi8(thirds(c, b, a), BYTES(PLACE_OF_PIXEL, 2)));
    }
}

INLINE void filter_down(const int8_t *const *restrict rows, const uint8_t *restrict weights, int pairs, int shift,
                        int length, int8_t *restrict to) {
    for (ptrdiff_t x = 0; x < length; x += BLOCK) {
        Vector low = _mm256_setzero_si256(), high = low;
        for (int k = 0; k < 2 * pairs; k += 2) {
            int16_t both;
            memcpy(&both, weights + k, 2);
            const Vector pair = _mm256_set1_epi16(both), a = get(rows[k] + x), b = get(rows[k + 1] + x);
            low = _mm256_add_epi16(low, shift_rounding(_mm256_maddubs_epi16(pair, _mm256_unpacklo_epi8(a, b)), shift));
            high = _mm256_add_epi16(high, shift_rounding(_mm256_maddubs_epi16(pair, _mm256_unpackhi_epi8(a, b)), shift));
        }
        put(to + x, finish(low, high));
    }
}

/* The constants let the compiler unroll the usual cases, here and in `horizontal`. */
KERNEL void vertical(const int8_t *const *rows, const uint8_t *weights, int pairs, int shift, int length,
                     int8_t *to) {
    if (shift) filter_down(rows, weights, pairs, shift, length, to);
    else if (pairs == 1) filter_down(rows, weights, 1, 0, length, to);
    else if (pairs == 2) filter_down(rows, weights, 2, 0, length, to);
    else filter_down(rows, weights, pairs, 0, length, to);
}

/* One shuffle of a lane's 16 source bytes feeds a group of outputs: 8 outputs with 2 taps each at level 0,
 * and half as many with twice the taps at each level above, which suits twice the shrink factor.
 * Further taps come from the same shuffle of later bytes, a step at a time. */
enum { TOP_LEVEL = 3 };

typedef struct {
    int level, steps;
    uint8_t tables[]; /* for each pair of groups: their starts, the shuffle, and each step's weights */
} Groups;

static int start_of(const Filter *filter, int output) { return filter->starts[smaller(output, filter->outputs - 1)]; }

static bool groups_fit(const Filter *filter, int level) {
    const int outputs = 8 >> level, taps = 2 << level;
    for (int i = 0; i < filter->outputs; i += outputs)
        if (start_of(filter, i + outputs - 1) - start_of(filter, i) + taps > LANE) return false;
    return true;
}

static void *arrange(const Filter *filter) {
    int level = 0;
    while (!groups_fit(filter, level)) level++;
    const int outputs = 8 >> level, taps = 2 << level, steps = round_up(filter->taps, taps) / taps;
    const size_t pair_bytes = 2 * sizeof(int) + (1 + (size_t)steps) * BLOCK;
    Groups *groups = calloc(1, sizeof(Groups) + round_up(filter->outputs, BLOCK) / (2 * outputs) * pair_bytes);
    if (!groups) return NULL;
    groups->level = level;
    groups->steps = steps;
    uint8_t *table = groups->tables;
    for (int block = 0; block < filter->outputs; block += BLOCK) {
        for (int group = 0; group < LANE; group += outputs, table += pair_bytes) {
            for (int lane = 0; lane < 2; lane++) {
                const int first = block + lane * LANE + group, start = start_of(filter, first);
                memcpy(table + lane * sizeof(int), &start, sizeof(int));
                uint8_t *shuffle = table + 2 * sizeof(int) + lane * LANE;
                for (int i = first; i < smaller(first + outputs, filter->outputs); i++, shuffle += taps) {
                    const uint8_t *weights = filter->weights + (size_t)i * filter->taps;
                    for (int k = 0; k < taps; k++) shuffle[k] = (uint8_t)(filter->starts[i] - start + k);
                    for (int k = 0; k < filter->taps; k++)
                        shuffle[(1 + (k >> (level + 1))) * BLOCK + (k & (taps - 1))] = weights[k];
                }
            }
        }
    }
    return groups;
}

INLINE void filter_across(const uint8_t *table, int level, int steps, int shift, int outputs, Row from, Row to) {
    for (ptrdiff_t x = 0; x < outputs; x += BLOCK) {
        Vector sums[2 << TOP_LEVEL][3];
        for (int pair = 0; pair < 2 << level; pair++) {
            int starts[2];
            memcpy(starts, table, sizeof starts);
            const Vector shuffle = get(table + sizeof starts);
            table += sizeof starts + BLOCK;
            Vector sum[3] = {{0}};
            for (int step = 0; step < steps; step++, table += BLOCK) {
                for (int channel = 0; channel < 3; channel++) {
                    const int8_t *samples = from.samples + channel * from.pitch + step * (2 << level);
                    const Vector taps = _mm256_shuffle_epi8(get_lanes(samples + starts[0], samples + starts[1]), shuffle);
                    const Vector products = _mm256_maddubs_epi16(get(table), taps);
                    sum[channel] = _mm256_add_epi16(sum[channel], shift_rounding(products, shift));
                }
            }
            for (int channel = 0; channel < 3; channel++) sums[pair][channel] = sum[channel];
        }
        for (int channel = 0; channel < 3; channel++) {
            for (int left = 1 << level; left > 1; left /= 2)
                for (int i = 0; i < left; i++)
                    sums[i][channel] = _mm256_hadd_epi16(sums[2 * i][channel], sums[2 * i + 1][channel]);
            put(to.samples + channel * to.pitch + x, finish(sums[0][channel], sums[1][channel]));
        }
    }
}

KERNEL void horizontal(const Filter *filter, const void *arranged, Row from, Row to) {
    const Groups *groups = arranged;
    const uint8_t *table = groups->tables;
    const int level = groups->level, steps = groups->steps, shift = filter->shift, outputs = filter->outputs;
    if (shift) filter_across(table, level, steps, shift, outputs, from, to);
    else if (level == 0 && steps == 1) filter_across(table, 0, 1, 0, outputs, from, to);
    else if (level == 0 && steps == 2) filter_across(table, 0, 2, 0, outputs, from, to);
    else if (level == 1 && steps == 2) filter_across(table, 1, 2, 0, outputs, from, to);
    else if (level == 2 && steps == 2) filter_across(table, 2, 2, 0, outputs, from, to);
    else filter_across(table, level, steps, 0, outputs, from, to);
}

/* `to` is the row's lowest address, also if it is reversed. */
INLINE void store_blocks(Row from, int width, uint8_t *to, ptrdiff_t channel_stride, bool packed, bool reversed) {
    for (int next = 0; next < width; next += BLOCK) {
        const ptrdiff_t x = smaller(next, width - BLOCK);
        Vector rgb[3];
        for (int channel = 0; channel < 3; channel++) {
            const int8_t *samples = from.samples + channel * from.pitch + (reversed ? width - BLOCK - x : x);
            rgb[channel] = toggle_sign(
                reversed ? _mm256_shuffle_epi8(get_lanes(samples + LANE, samples), BYTES(BACKWARDS, 0)) : get(samples));
            if (!packed) put(to + channel * channel_stride + x, rgb[channel]);
        }
        if (packed) {
            const Vector red = _mm256_shuffle_epi8(rgb[0], BYTES(PIXEL_AT_PLACE, 0));
            const Vector green = _mm256_shuffle_epi8(rgb[1], BYTES(PIXEL_AT_PLACE, 1));
            const Vector blue = _mm256_shuffle_epi8(rgb[2], BYTES(PIXEL_AT_PLACE, 2));
            const Vector a = thirds(red, green, blue), b = thirds(green, blue, red), c = thirds(blue, red, green);
            put(to + 3 * x, _mm256_inserti128_si256(a, _mm256_castsi256_si128(b), 1));
            put(to + 3 * x + BLOCK, _mm256_blend_epi32(c, a, 0xF0));
            put(to + 3 * x + 2 * BLOCK, _mm256_permute2x128_si256(b, c, 0x31));
        }
    }
}

KERNEL void store(Row from, int width, uint8_t *to, ptrdiff_t pixel_stride, ptrdiff_t channel_stride) {
    const bool packed = labs(pixel_stride) == 3 && channel_stride == 1;
    uint8_t *last = to + (width - 1) * pixel_stride;
    if (width < BLOCK || !(packed || labs(pixel_stride) == 1))
        portable_kernels.store(from, width, to, pixel_stride, channel_stride);
    else if (pixel_stride == 3) store_blocks(from, width, to, 1, true, false);
    else if (pixel_stride == -3) store_blocks(from, width, last, 1, true, true);
    else if (pixel_stride == 1) store_blocks(from, width, to, channel_stride, false, false);
    else store_blocks(from, width, last, channel_stride, false, true);
}

const Kernels *avx2_kernels(void) {
    static const Kernels kernels = {"avx2", load_yuv, load_rgb, vertical, arrange, horizontal, store};
    return __builtin_cpu_supports("avx2") ? &kernels : NULL;
}

#else

const Kernels *avx2_kernels(void) { return NULL; }

#endif
