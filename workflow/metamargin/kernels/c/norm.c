/* The passes over the maps that batch norm, pooling, ReLU and their derivatives are made of.

   Pooling windows are `side` pixels square, and side 1 means no pooling. The coefficients have one
   value a channel. Sums are returned image by image, so threads cannot change their order. */
#include "common.h"

#define SHAPE int64_t count, int64_t height, int64_t width, int64_t channels
#define PIXEL(n, y, x) ((((n) * height + (y)) * width + (x)) * channels)
#define WINDOW(n, y, x) ((((n) * (height / side) + (y)) * (width / side) + (x)) * channels)
#define CORNER(n, y, x, k) PIXEL(n, (y) * side + (k) / 2, (x) * side + (k) % 2)

/* Add Σ(u − u_centre) and Σ(u − u_centre)(maps − centre) to sums, which is (count, 2, channels). */
void dense_sums(const stored *u, const float *u_centre, const stored *maps, const float *centre,
                float *sums, SHAPE) {
#pragma omp parallel for
    for (int64_t n = 0; n < count; n++) {
        float *total = sums + 2 * n * channels, *product = total + channels;
        for (int64_t at = PIXEL(n, 0, 0); at < PIXEL(n + 1, 0, 0); at += channels)
#pragma omp simd
            for (int64_t c = 0; c < channels; c++) {
                float value = widen(u[at + c]) - u_centre[c];
                total[c] += value;
                product[c] += value * (widen(maps[at + c]) - centre[c]);
            }
    }
}

/* The same over the coded pixels only: Σ pooled and Σ pooled·(maps − centre). */
void coded_sums(const stored *pooled, const uint8_t *codes, const stored *maps,
                const float *centre, float *sums, SHAPE, int64_t side) {
#pragma omp parallel for
    for (int64_t n = 0; n < count; n++) {
        float *total = sums + 2 * n * channels, *product = total + channels;
        for (int64_t y = 0; y < height / side; y++)
            for (int64_t x = 0; x < width / side; x++)
                for (int k = 0; k < side * side; k++) {
                    int64_t window = WINDOW(n, y, x), at = CORNER(n, y, x, k);
#pragma omp simd
                    for (int64_t c = 0; c < channels; c++) {
                        float value = widen(pooled[window + c]);
                        value = codes[window + c] == k ? value : 0;
                        total[c] += value;
                        product[c] += value * (widen(maps[at + c]) - centre[c]);
                    }
                }
    }
}

/* result = the largest of 0 and gain·(maps − centre) + shift over each window. */
void pool(const stored *maps, const float *centre, const float *gain, const float *shift,
          uint8_t *codes, stored *result, SHAPE, int64_t side) {
#pragma omp parallel for collapse(2)
    for (int64_t n = 0; n < count; n++)
        for (int64_t y = 0; y < height / side; y++)
            for (int64_t x = 0; x < width / side; x++) {
                /* A window of side 1 is its one pixel four times over, and the first wins. */
                int64_t window = WINDOW(n, y, x), at[4];
                for (int k = 0; k < 4; k++) at[k] = CORNER(n, y, x, side == 2 ? k : 0);
#pragma omp simd
                for (int64_t c = 0; c < channels; c++) {
                    float best = 0;
                    int code = DEAD;
                    for (int k = 0; k < 4; k++) {
                        float value = gain[c] * (widen(maps[at[k] + c]) - centre[c]) + shift[c];
                        int wins = beats(value, best);
                        best = wins ? value : best;
                        code = wins ? k : code;
                    }
                    codes[window + c] = code;
                    result[window + c] = narrow(best);
                }
            }
}

/* result = u_gain·u + gain·(maps − centre) + shift at each window's coded pixel, or 0 if DEAD. */
void pick(const uint8_t *codes, const stored *u, const float *u_gain, const stored *maps,
          const float *centre, const float *gain, const float *shift, stored *result, SHAPE,
          int64_t side) {
#pragma omp parallel for collapse(2)
    for (int64_t n = 0; n < count; n++)
        for (int64_t y = 0; y < height / side; y++)
            for (int64_t x = 0; x < width / side; x++) {
                int64_t window = WINDOW(n, y, x), at[4];
                for (int k = 0; k < 4; k++) at[k] = CORNER(n, y, x, side == 2 ? k : 0);
#pragma omp simd
                for (int64_t c = 0; c < channels; c++) {
                    float kept = 0;
                    for (int k = 0; k < 4; k++) {
                        float value = u_gain[c] * widen(u[at[k] + c])
                                      + gain[c] * (widen(maps[at[k] + c]) - centre[c]) + shift[c];
                        kept = codes[window + c] == k ? value : kept;
                    }
                    result[window + c] = narrow(kept);
                }
            }
}

/* result = u_gain·u + gain·(maps − centre) + shift, plus pooled_gain·pooled at the coded pixels. */
void spread(const stored *pooled, const float *pooled_gain, const uint8_t *codes, const stored *u,
            const float *u_gain, const stored *maps, const float *centre, const float *gain,
            const float *shift, stored *result, SHAPE, int64_t side) {
    const int halve = side == 2;
#pragma omp parallel for collapse(2)
    for (int64_t n = 0; n < count; n++)
        for (int64_t y = 0; y < height; y++)
            for (int64_t x = 0; x < width; x++) {
                /* No code names a pixel of the last row or column of an odd size. */
                int covered = y >> halve < height >> halve && x >> halve < width >> halve;
                int k = covered ? 2 * (y & halve) + (x & halve) : -1;
                int64_t at = PIXEL(n, y, x);
                int64_t window = covered ? WINDOW(n, y >> halve, x >> halve) : 0;
#pragma omp simd
                for (int64_t c = 0; c < channels; c++) {
                    float routed = pooled_gain[c] * widen(pooled[window + c]);
                    float dense = u_gain[c] * widen(u[at + c])
                                  + gain[c] * (widen(maps[at + c]) - centre[c]) + shift[c];
                    result[at + c] = narrow(dense + (codes[window + c] == k ? routed : 0));
                }
            }
}
