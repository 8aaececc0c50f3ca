/* 3×3 convolution by Winograd's F(4×4, 3×3), as in Lavin and Gray (2016).

   A 4×4 tile of output is Aᵀ[(G w Gᵀ) ⊙ (Bᵀ x B)]A, x being the 6×6 input around it: 36 products
   for each pair of channels in place of 144. Tiles go BATCH at a time, which keeps them in cache.
   Each of `parts` threads takes a fixed share of them, so sums are always made in one order. */
#include "common.h"

enum { POINTS = 36, BATCH = 12 };

typedef struct { int64_t count, height, width, channels, padding; } layout;
typedef struct { int64_t image, top, left; } tile;

/* Each transform acts along one axis: on vectors `s` floats apart, giving vectors `t` apart. */
#define IN(i) (*(const vector *)(in + (i) * s))
#define OUT(i) (*(vector *)(out + (i) * t))
typedef void transform(const float *restrict in, int64_t s, float *restrict out, int64_t t);

INLINE void b_transposed(const float *restrict in, int64_t s, float *restrict out, int64_t t) {
    vector p = IN(4) - 4 * IN(2), q = IN(3) - 4 * IN(1), u = IN(4) - IN(2), v = IN(3) - IN(1);
    OUT(0) = 4 * IN(0) - 5 * IN(2) + IN(4);
    OUT(1) = p + q, OUT(2) = p - q, OUT(3) = u + 2 * v, OUT(4) = u - 2 * v;
    OUT(5) = 4 * IN(1) - 5 * IN(3) + IN(5);
}

INLINE void a_transposed(const float *restrict in, int64_t s, float *restrict out, int64_t t) {
    vector p = IN(1) + IN(2), q = IN(1) - IN(2), u = IN(3) + IN(4), v = IN(3) - IN(4);
    OUT(0) = IN(0) + p + u, OUT(1) = q + 2 * v, OUT(2) = p + 4 * u, OUT(3) = q + 8 * v + IN(5);
}

INLINE void a(const float *restrict in, int64_t s, float *restrict out, int64_t t) {
    vector p = IN(0) + IN(2), q = IN(1) + IN(3), u = IN(0) + 4 * IN(2), v = 2 * IN(1) + 8 * IN(3);
    OUT(0) = IN(0), OUT(1) = p + q, OUT(2) = p - q, OUT(3) = u + v, OUT(4) = u - v, OUT(5) = IN(3);
}

INLINE void g(const float *restrict in, int64_t s, float *restrict out, int64_t t) {
    vector p = (IN(0) + IN(2)) / -6, q = IN(1) / -6, u = (IN(0) + 4 * IN(2)) / 24, v = IN(1) / 12;
    OUT(0) = IN(0) / 4;
    OUT(1) = p + q, OUT(2) = p - q, OUT(3) = u + v, OUT(4) = u - v, OUT(5) = IN(2);
}

INLINE void g_transposed(const float *restrict in, int64_t s, float *restrict out, int64_t t) {
    vector p = (IN(1) + IN(2)) / -6, u = (IN(3) + IN(4)) / 24;
    OUT(0) = IN(0) / 4 + p + u;
    OUT(1) = (IN(2) - IN(1)) / 6 + (IN(3) - IN(4)) / 12;
    OUT(2) = p + 4 * u + IN(5);
}

/* Turn an m×m square of vectors into an n×n one by transforming its rows, then its columns. */
INLINE void both_axes(transform along, int m, const float *in, int64_t s, int n, float *out,
                      int64_t t) {
    float half[6][6][LANES] __attribute__((aligned(64)));
#pragma GCC unroll 6
    for (int i = 0; i < m; i++) along(in + i * m * s, s, half[i][0], LANES);
#pragma GCC unroll 6
    for (int j = 0; j < n; j++) along(half[0][j], 6 * LANES, out + j * t, n * t);
}

/* The extra GROUP stops the points of a tile from all falling in one set of the cache. */
INLINE int64_t point_stride(int64_t channels) { return BATCH * channels + GROUP; }

INLINE int64_t count_tiles(layout out) {
    return out.count * ((out.height + 3) / 4) * ((out.width + 3) / 4);
}

/* Find the tiles of the batch that starts at `first`, and those of the next. */
INLINE void locate(layout out, int64_t first, tile at[2 * BATCH]) {
    int64_t down = (out.height + 3) / 4, across = (out.width + 3) / 4;
    for (int64_t i = first; i < first + 2 * BATCH; i++)
        at[i - first] = (tile){i / across / down, i / across % down * 4, i % across * 4};
}

/* Return where a pixel of a tile lies in the maps, or -1 if it is outside them. */
INLINE int64_t offset(layout maps, tile at, int i, int j) {
    int64_t y = at.top + i - maps.padding, x = at.left + j - maps.padding;
    if (y < 0 || y >= maps.height || x < 0 || x >= maps.width) return -1;
    return ((at.image * maps.height + y) * maps.width + x) * maps.channels;
}

/* Prefetch pixel k of the next batch's tiles: one for each point keeps memory evenly busy. */
INLINE void prefetch_next(int side, const stored *maps, layout shape, tile at[2 * BATCH], int k) {
    for (int i = BATCH; i < 2 * BATCH && k < side * side; i++) {
        int64_t start = offset(shape, at[i], k / side, k % side);
        if (start >= 0) prefetch(maps + start, GROUP * sizeof *maps);
    }
}

INLINE void read_tile(transform along, int side, const stored *maps, layout shape, tile at,
                      float *points) {
    float square[POINTS][GROUP] __attribute__((aligned(64)));
    for (int64_t group = 0; group < shape.channels; group += GROUP) {
        for (int i = 0; i < side; i++)
            for (int j = 0; j < side; j++) {
                static const stored zeros[GROUP];
                int64_t start = offset(shape, at, i, j);
                const stored *pixel = start < 0 ? zeros : maps + start + group;
#pragma omp simd
                for (int c = 0; c < GROUP; c++) square[i * side + j][c] = widen(pixel[c]);
            }
        for (int c = 0; c < GROUP; c += LANES)
            both_axes(along, side, &square[0][c], GROUP, 6, points + group + c,
                      point_stride(shape.channels));
    }
}

INLINE void write_tile(const float *points, stored *maps, layout shape, tile at) {
    float square[16][GROUP] __attribute__((aligned(64)));
    for (int64_t group = 0; group < shape.channels; group += GROUP) {
        for (int c = 0; c < GROUP; c += LANES)
            both_axes(a_transposed, 6, points + group + c, point_stride(shape.channels), 4,
                      &square[0][c], GROUP);
        for (int k = 0; k < 16; k++) {
            int64_t start = offset(shape, at, k / 4, k % 4);
            if (start < 0) continue;
#pragma omp simd
            for (int c = 0; c < GROUP; c++) maps[start + group + c] = narrow(square[k][c]);
        }
    }
}

/* Return how many floats of scratch each part needs. */
int scratch_size(int64_t inputs, int64_t outputs) {
    return POINTS * (point_stride(inputs) + point_stride(outputs));
}

/* weight is (3, 3, inputs, outputs), and spectrum is room for (36, inputs, outputs). */
void convolve(const stored *maps, const float *weight, stored *result, float *spectrum,
              float *scratch, int64_t parts, int64_t count, int64_t height, int64_t width,
              int64_t inputs, int64_t outputs, int64_t padding) {
    layout in = {count, height, width, inputs, padding};
    layout out = {count, height + 2 * padding - 2, width + 2 * padding - 2, outputs, 0};
    int64_t pairs = inputs * outputs, tiles = count_tiles(out);
    int64_t x_stride = point_stride(inputs), y_stride = point_stride(outputs);
    for (int64_t i = 0; i < pairs; i += LANES)
        both_axes(g, 3, weight + i, pairs, 6, spectrum + i, pairs);
#pragma omp parallel for
    for (int64_t part = 0; part < parts; part++) {
        float *x = scratch + part * scratch_size(inputs, outputs), *y = x + POINTS * x_stride;
        int64_t end = tiles * (part + 1) / parts;
        memset(x, 0, POINTS * x_stride * sizeof *x); /* A short batch is rounded up to ROWS. */
        for (int64_t first = tiles * part / parts; first < end; first += BATCH) {
            int size = MIN(BATCH, end - first);
            tile at[2 * BATCH];
            locate(out, first, at);
            for (int i = 0; i < size; i++)
                read_tile(b_transposed, 6, maps, in, at[i], x + i * inputs);
            for (int p = 0; p < POINTS; p++) {
                prefetch_next(6, maps, in, at, p);
                for (int64_t c = 0; c < outputs; c += GROUP)
                    for (int i = 0; i < size; i += ROWS)
                        multiply(ASSIGN, y + p * y_stride + i * outputs + c, outputs,
                                 (strided){x + p * x_stride + i * inputs, inputs, 1},
                                 spectrum + p * pairs + c, outputs, inputs, GROUP);
            }
            for (int i = 0; i < size; i++) write_tile(y + i * outputs, result, out, at[i]);
        }
    }
}

/* The weight's gradient is Gᵀ[Σ over tiles of (A gradient Aᵀ) ⊙ (Bᵀ x B)]G.
   result is (parts, 3, 3, inputs, outputs); spectra is room for (parts, 36, inputs, outputs). */
void correlate(const stored *maps, const stored *gradient, float *result, float *spectra,
               float *scratch, int64_t parts, int64_t count, int64_t height, int64_t width,
               int64_t inputs, int64_t outputs, int64_t padding) {
    layout in = {count, height, width, inputs, padding};
    layout out = {count, height + 2 * padding - 2, width + 2 * padding - 2, outputs, 0};
    int64_t pairs = inputs * outputs, tiles = count_tiles(out);
    int64_t x_stride = point_stride(inputs), y_stride = point_stride(outputs);
#pragma omp parallel for
    for (int64_t part = 0; part < parts; part++) {
        float *x = scratch + part * scratch_size(inputs, outputs), *y = x + POINTS * x_stride;
        float *spectrum = memset(spectra + part * POINTS * pairs, 0, POINTS * pairs * sizeof *x);
        int64_t end = tiles * (part + 1) / parts;
        for (int64_t first = tiles * part / parts; first < end; first += BATCH) {
            int size = MIN(BATCH, end - first);
            tile at[2 * BATCH];
            locate(out, first, at);
            for (int i = 0; i < size; i++) {
                read_tile(b_transposed, 6, maps, in, at[i], x + i * inputs);
                read_tile(a, 4, gradient, out, at[i], y + i * outputs);
            }
            for (int p = 0; p < POINTS; p++) {
                prefetch_next(6, maps, in, at, p);
                prefetch_next(4, gradient, out, at, p);
                for (int64_t c = 0; c < outputs; c += GROUP)
                    for (int64_t i = 0; i < inputs; i += ROWS)
                        multiply(ADD, spectrum + p * pairs + i * outputs + c, outputs,
                                 (strided){x + p * x_stride + i, 1, inputs}, y + p * y_stride + c,
                                 outputs, size, GROUP);
            }
        }
        for (int64_t i = 0; i < pairs; i += LANES)
            both_axes(g_transposed, 6, spectrum + i, pairs, 3, result + part * 9 * pairs + i,
                      pairs);
    }
}
