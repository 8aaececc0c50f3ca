/* Convolution, pooling and ReLU of RGB images in one pass, with nothing stored at full size.

   A patch is a pixel's 3×3×3 surroundings followed by a 1, which multiplies the bias. Filters are
   (TAPS, channels). Sums are returned image by image, so threads cannot change their order. */
#include "common.h"

enum { TAPS = 28, PITCH = 32, STRIP = 16 };

typedef struct { const float *pixels; int64_t height, width, padding; } image;

INLINE image nth(const float *images, int64_t n, int64_t height, int64_t width, int64_t padding) {
    return (image){images + n * height * width * 3, height, width, padding};
}

INLINE void read_patch(image in, int64_t y, int64_t x, float *restrict patch) {
    y -= in.padding, x -= in.padding;
    __builtin_prefetch(in.pixels + ((y + 5) * in.width + x) * 3); /* For the next windows down. */
    if (y >= 0 && y + 3 <= in.height && x >= 0 && x + 3 <= in.width)
        for (int i = 0; i < 3; i++)
            memcpy(patch + 9 * i, in.pixels + ((y + i) * in.width + x) * 3, 9 * sizeof *patch);
    else
        for (int64_t i = y; i < y + 3; i++)
            for (int64_t j = x; j < x + 3; j++) {
                static const float zeros[3];
                int inside = i >= 0 && i < in.height && j >= 0 && j < in.width;
                memcpy(patch + (i - y) * 9 + (j - x) * 3,
                       inside ? in.pixels + (i * in.width + j) * 3 : zeros, sizeof zeros);
            }
    patch[TAPS - 1] = 1;
}

/* Read the four patches of each of `size` pooling windows in a row. */
INLINE void read_windows(image in, int64_t y, int64_t x, int size, float patches[][PITCH]) {
    for (int i = 0; i < size; i++)
        for (int k = 0; k < 4; k++)
            read_patch(in, 2 * y + k / 2, 2 * (x + i) + k % 2, patches[4 * i + k]);
}

INLINE void keep_largest(float window[4][GROUP], float floor, uint8_t *codes, stored *out) {
#pragma omp simd
    for (int c = 0; c < GROUP; c++) {
        float best = floor;
        int code = DEAD;
        for (int k = 0; k < 4; k++) {
            int wins = beats(window[k][c], best);
            best = wins ? window[k][c] : best;
            code = wins ? k : code;
        }
        codes[c] = code;
        out[c] = narrow(best);
    }
}

INLINE void keep_coded(float window[4][GROUP], const uint8_t *codes, stored *out) {
#pragma omp simd
    for (int c = 0; c < GROUP; c++) {
        float kept = 0;
        for (int k = 0; k < 4; k++) {
            float value = window[k][c];
            kept = codes[c] == k ? value : kept;
        }
        out[c] = narrow(kept);
    }
}

/* Add Σ gradient·(coded patch) over `size` windows to each channel's row of result. Pooling kept
   one of a window's four patches for each channel, so the other three are skipped. */
INLINE void add_coded(const float *patches, int size, const stored *gradient, const uint8_t *codes,
                      int64_t channels, float *result) {
    enum { PIECES = PITCH / LANES, AT_ONCE = ROWS * VECTORS / PIECES };
    float alive[STRIP][GROUP] __attribute__((aligned(64)));
    int starts[STRIP][GROUP] __attribute__((aligned(64)));
    for (int i = 0; i < size; i++)
#pragma omp simd
        for (int c = 0; c < GROUP; c++) {
            float value = widen(gradient[i * channels + c]);
            int code = codes[i * channels + c];
            alive[i][c] = code == DEAD ? 0 : value;
            starts[i][c] = (4 * i + code % DEAD) * PITCH;
        }
    for (int first = 0; first < GROUP; first += AT_ONCE) {
        vector sums[AT_ONCE][PIECES] = {0};
        for (int i = 0; i < size; i++)
            for (int c = 0; c < AT_ONCE; c++) {
                const vector *patch = (const vector *)(patches + starts[i][first + c]);
                for (int j = 0; j < PIECES; j++) sums[c][j] += alive[i][first + c] * patch[j];
            }
        for (int c = 0; c < AT_ONCE; c++)
            for (int j = 0; j < PIECES; j++)
                ((vector *)(result + (first + c) * PITCH))[j] += sums[c][j];
    }
}

/* Add each image's Σ patch·patchᵀ to products, which is (count, TAPS, PITCH). */
void patch_products(const float *images, float *products, int64_t count, int64_t height,
                    int64_t width, int64_t padding) {
    int64_t down = height + 2 * padding - 2, across = width + 2 * padding - 2;
#pragma omp parallel for
    for (int64_t n = 0; n < count; n++) {
        image in = nth(images, n, height, width, padding);
        float patches[8 * STRIP][PITCH] __attribute__((aligned(64))) = {0};
        for (int64_t y = 0; y < down; y++)
            for (int64_t x = 0; x < across; x += 8 * STRIP) {
                int size = MIN(8 * STRIP, across - x);
                for (int i = 0; i < size; i++) read_patch(in, y, x + i, patches[i]);
                for (int tap = 0; tap < TAPS; tap += ROWS)
                    multiply(ADD, products + (n * TAPS + tap) * PITCH, PITCH,
                             (strided){&patches[0][tap], 1, PITCH}, patches[0], PITCH, size, PITCH);
            }
    }
}

/* Filter the images and keep one value a window. If `choose`, write the codes; else obey them. */
void filter_and_pool(const float *images, const float *filters, uint8_t *codes, stored *result,
                     int64_t choose, int64_t rectify, int64_t channels, int64_t count,
                     int64_t height, int64_t width, int64_t padding) {
    int64_t down = height / 2 + padding - 1, across = width / 2 + padding - 1;
#pragma omp parallel for
    for (int64_t row = 0; row < count * down; row++) {
        image in = nth(images, row / down, height, width, padding);
        float patches[4 * STRIP][PITCH] __attribute__((aligned(64)));
        float window[4][GROUP] __attribute__((aligned(64)));
        for (int64_t x = 0; x < across; x += STRIP) {
            int size = MIN(STRIP, across - x);
            read_windows(in, row % down, x, size, patches);
            for (int64_t group = 0; group < channels; group += GROUP)
                for (int i = 0; i < size; i++) {
                    int64_t at = (row * across + x + i) * channels + group;
                    multiply(ASSIGN, window[0], GROUP, (strided){patches[4 * i], PITCH, 1},
                             filters + group, channels, TAPS, GROUP);
                    if (choose) keep_largest(window, rectify ? 0 : -INFINITY, codes + at, result + at);
                    else keep_coded(window, codes + at, result + at);
                }
        }
    }
}

/* Add each image's Σ gradient·(coded patch)ᵀ to result, which is (count, channels, PITCH). */
void filter_gradient(const float *images, const stored *gradient, const uint8_t *codes,
                     float *result, int64_t channels, int64_t count, int64_t height, int64_t width,
                     int64_t padding) {
    int64_t down = height / 2 + padding - 1, across = width / 2 + padding - 1;
#pragma omp parallel for
    for (int64_t n = 0; n < count; n++) {
        image in = nth(images, n, height, width, padding);
        float patches[4 * STRIP][PITCH] __attribute__((aligned(64))) = {0};
        for (int64_t y = 0; y < down; y++)
            for (int64_t x = 0; x < across; x += STRIP) {
                int size = MIN(STRIP, across - x);
                read_windows(in, y, x, size, patches);
                for (int64_t group = 0; group < channels; group += GROUP) {
                    int64_t at = ((n * down + y) * across + x) * channels + group;
                    add_coded((float *)patches, size, gradient + at, codes + at, channels,
                              result + (n * channels + group) * PITCH);
                }
            }
    }
}
