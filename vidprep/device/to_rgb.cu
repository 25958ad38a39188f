// Crops, resizes, flips and converts 4:2:0 frames to RGB, with one thread for each output pixel.
// kernel.py fills in the Job and compiles this with NVRTC. The tests also compile it for the CPU.

#define MAX_FRAMES 32

// Of the samples from `start`, `length` are resized to `scaled_length`, and the window is kept.
struct Axis {
    int start, length, scaled_length, window_start, window_length, reversed;
};

struct Frame {
    const char *luma, *blue, *red;
    char *target;
    int luma_pitch, chroma_pitch;  // in bytes
};

enum Type { UINT8, UINT16, FLOAT32 };

struct Job {
    Axis rows, columns;
    Axis source_rows, source_columns;  // a first resize, whose window the axes above read
    long long row_stride, column_stride, channel_stride;  // of the targets, in bytes
    int target_type;
    int sample_bytes, chroma_step;  // the step is 2 where blue and red are interleaved
    int chroma_width, chroma_height;
    int interpolates_chroma;  // or else each chroma sample covers its four pixels
    float luma_zero, luma_gain, chroma_zero, red_from_red, green_from_red, green_from_blue, blue_from_blue;
    Frame frames[MAX_FRAMES];
};

struct Rgb {
    float red, green, blue;
};

// The triangle filter of one output sample. It widens with the shrink factor, and ends at the box's edges.
struct Taps {
    int first, end;
    float centre, inverse_support;

    __device__ Taps(const Axis &axis, int place) {
        float scale = (float)axis.length / axis.scaled_length, support = fmaxf(scale, 1);
        centre = axis.start + (axis.window_start + place + 0.5f) * scale - 0.5f;
        inverse_support = 1 / support;
        first = (int)fmaxf(floorf(centre - support) + 1, axis.start);
        end = (int)fminf(ceilf(centre + support), axis.start + axis.length);
    }

    __device__ float weight(int sample) const { return fmaxf(0, 1 - fabsf(sample - centre) * inverse_support); }
};

template <typename Read>
__device__ Rgb resample(const Axis &rows, const Axis &columns, int row, int column, Read read) {
    if (rows.length == rows.scaled_length && columns.length == columns.scaled_length)
        return read(rows.start + rows.window_start + row, columns.start + columns.window_start + column);
    Taps down(rows, row), across(columns, column);
    Rgb sum = {0, 0, 0};
    float total = 0;
    for (int y = down.first; y < down.end; y++) {
        for (int x = across.first; x < across.end; x++) {
            float weight = down.weight(y) * across.weight(x);
            Rgb pixel = read(y, x);
            sum = {sum.red + weight * pixel.red, sum.green + weight * pixel.green, sum.blue + weight * pixel.blue};
            total += weight;
        }
    }
    return {sum.red / total, sum.green / total, sum.blue / total};
}

__device__ float sample(const Job &job, const char *plane, int pitch, int y, int x) {
    const char *row = plane + (long long)y * pitch;
    return job.sample_bytes == 1 ? ((const unsigned char *)row)[x] : ((const unsigned short *)row)[x];
}

__device__ float chroma(const Job &job, const char *plane, int pitch, int y, int x) {
    int row = y / 2, left = x / 2, step = job.chroma_step;
    if (!job.interpolates_chroma) return sample(job, plane, pitch, row, left * step);
    // A sample lies between its two rows, and on the left one of its two columns.
    int right = x % 2 && left + 1 < job.chroma_width ? left + 1 : left;
    int other = y % 2 ? (row + 1 < job.chroma_height ? row + 1 : row) : (row ? row - 1 : row);
    return 0.375f * (sample(job, plane, pitch, row, left * step) + sample(job, plane, pitch, row, right * step)) +
           0.125f * (sample(job, plane, pitch, other, left * step) + sample(job, plane, pitch, other, right * step));
}

__device__ float clamped(float value) { return fminf(fmaxf(value, 0), 1); }

// ITU-T H.273, 8.3, from 0 to 1.
__device__ Rgb decoded_pixel(const Job &job, const Frame &frame, int y, int x) {
    float luma = (sample(job, frame.luma, frame.luma_pitch, y, x) - job.luma_zero) * job.luma_gain;
    float blue = chroma(job, frame.blue, frame.chroma_pitch, y, x) - job.chroma_zero;
    float red = chroma(job, frame.red, frame.chroma_pitch, y, x) - job.chroma_zero;
    return {clamped(luma + red * job.red_from_red),
            clamped(luma + red * job.green_from_red + blue * job.green_from_blue),
            clamped(luma + blue * job.blue_from_blue)};
}

__device__ void store(const Job &job, char *target, float value) {
    if (job.target_type == UINT8) *(unsigned char *)target = (unsigned char)(value * 255 + 0.5f);
    else if (job.target_type == UINT16) *(unsigned short *)target = (unsigned short)(clamped(value) * 65535 + 0.5f);
    else *(float *)target = clamped(value);
}

__device__ void convert_pixel(const Job &job, const Frame &frame, int row, int column) {
    Rgb pixel = resample(job.rows, job.columns, row, column, [&](int y, int x) {
        return resample(job.source_rows, job.source_columns, y, x,
                        [&](int y, int x) { return decoded_pixel(job, frame, y, x); });
    });
    if (job.rows.reversed) row = job.rows.window_length - 1 - row;
    if (job.columns.reversed) column = job.columns.window_length - 1 - column;
    char *target = frame.target + row * job.row_stride + column * job.column_stride;
    store(job, target, pixel.red);
    store(job, target + job.channel_stride, pixel.green);
    store(job, target + 2 * job.channel_stride, pixel.blue);
}

#ifdef __CUDACC__
extern "C" __global__ void to_rgb(const __grid_constant__ Job job) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < job.rows.window_length && column < job.columns.window_length)
        convert_pixel(job, job.frames[blockIdx.z], row, column);
}
#endif
