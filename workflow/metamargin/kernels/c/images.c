/* Cropping, resizing, colour jitter and normalisation of RGB images, one at a time in cache. */
#include "common.h"

/* An RGB pixel with a spare lane, which overlaps the next pixel in memory. */
typedef float pixel __attribute__((vector_size(16), aligned(4), may_alias));

/* Write the triangle filter of one output pixel as `taps` weights, and return its first source. */
static int64_t triangle(float start, float step, int64_t target, int64_t side, int taps,
                        float *weights) {
    float centre = start + (target + 0.5f) * step, reach = MAX(fabsf(step), 1), total = 0;
    int64_t first = centre - reach + 0.5f;
    first = MAX(0, MIN(first, side - taps));
    for (int k = 0; k < taps; k++)
        total += weights[k] = MAX(0, 1 - fabsf(first + k + 0.5f - centre) / reach);
    for (int k = 0; k < taps; k++) weights[k] /= total;
    return first;
}

static int count_taps(float step, int64_t side) {
    return MIN(side, ceilf(2 * MAX(fabsf(step), 1)));
}

static void resample(const uint8_t *image, int64_t side, const float box[4], float *out,
                     int64_t size) {
    float x_step = (box[2] - box[0]) * side / size, y_step = (box[3] - box[1]) * side / size;
    int x_taps = count_taps(x_step, side), y_taps = count_taps(y_step, side);
    float x_weights[size][x_taps], y_weights[y_taps], row[3 * side + 1], line[3 * size + 1];
    int64_t lefts[size];
    for (int64_t x = 0; x < size; x++)
        lefts[x] = triangle(box[0] * side, x_step, x, side, x_taps, x_weights[x]);
    for (int64_t y = 0; y < size; y++) {
        int64_t top = triangle(box[1] * side, y_step, y, side, y_taps, y_weights);
        memset(row, 0, sizeof row);
        for (int k = 0; k < y_taps; k++)
#pragma omp simd
            for (int64_t i = 0; i < 3 * side; i++)
                row[i] += y_weights[k] / 255 * image[(top + k) * 3 * side + i];
        for (int64_t x = 0; x < size; x++) {
            pixel sum = {0};
            for (int k = 0; k < x_taps; k++)
                sum += x_weights[x][k] * *(pixel *)(row + 3 * (lefts[x] + k));
            *(pixel *)(line + 3 * x) = sum;
        }
        memcpy(out + 3 * size * y, line, 3 * size * sizeof *out);
    }
}

static int is_outside(float from, float to, int64_t target, int64_t size) {
    float centre = from + (target + 0.5f) * (to - from) / size;
    return centre < 0 || centre > 1;
}

/* Blacken each pixel whose centre lies outside the image. */
static void pad(const float box[4], float *out, int64_t size) {
    for (int64_t i = 0; i < size; i++) {
        if (is_outside(box[1], box[3], i, size))
            memset(out + 3 * size * i, 0, 3 * size * sizeof *out);
        if (is_outside(box[0], box[2], i, size))
            for (int64_t y = 0; y < size; y++) memset(out + 3 * (size * y + i), 0, 3 * sizeof *out);
    }
}

INLINE float clip(float x) { return x < 0 ? 0 : x > 1 ? 1 : x; }
INLINE float grey(const float *rgb) { return 0.299f * rgb[0] + 0.587f * rgb[1] + 0.114f * rgb[2]; }
INLINE float blend(float from, float to, float factor) { return clip(from + factor * (to - from)); }

static void enhance(float *rgb, int64_t area, const float factors[3]) {
    float brightness = factors[0], contrast = factors[1], saturation = factors[2], total = 0;
    for (int64_t i = 0; i < 3 * area; i++) rgb[i] = clip(brightness * rgb[i]);
#pragma omp simd reduction(+ : total)
    for (int64_t i = 0; i < area; i++) total += grey(rgb + 3 * i);
    for (int64_t i = 0; i < 3 * area; i++) rgb[i] = blend(total / area, rgb[i], contrast);
    for (int64_t i = 0; i < area; i++) {
        float level = grey(rgb + 3 * i);
        for (int c = 0; c < 3; c++) rgb[3 * i + c] = blend(level, rgb[3 * i + c], saturation);
    }
}

static void normalise(float *restrict rgb, int64_t area, const float *mean,
                      const float *deviation) {
    for (int64_t i = 0; i < area; i++)
        for (int c = 0; c < 3; c++) rgb[3 * i + c] = (rgb[3 * i + c] - mean[c]) / deviation[c];
}

/* colours may be NULL. result is (count, size, size, 3). */
void crop_and_colour(const uint8_t *images, const float *boxes, const float *colours,
                     const float *mean, const float *deviation, float *result, int64_t count,
                     int64_t side, int64_t size) {
#pragma omp parallel for
    for (int64_t n = 0; n < count; n++) {
        float *out = result + n * size * size * 3;
        resample(images + n * side * side * 3, side, boxes + 4 * n, out, size);
        pad(boxes + 4 * n, out, size);
        if (colours) enhance(out, size * size, colours + 3 * n);
        normalise(out, size * size, mean, deviation);
    }
}
