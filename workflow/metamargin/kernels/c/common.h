/* What the kernels share. Arrays are dense, and maps are (count, height, width, channels). */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Channels are handled GROUP at a time, so their number must be a multiple of it. */
enum { GROUP = 64 };

/* A code is the place in its pooling window of the value that was kept, or DEAD if ReLU cut it. */
enum { DEAD = 4 };

/* Maps are stored as `stored`; all arithmetic is in float32. */
#ifdef BFLOAT16
typedef uint16_t stored;
typedef union { float value; uint32_t bits; } word;
INLINE float widen(stored x) { return (word){.bits = (uint32_t)x << 16}.value; }
INLINE stored narrow(float x) {
    uint32_t bits = (word){.value = x}.bits;
    uint32_t nearest_even = bits + 0x7fff + (bits >> 16 & 1);
    return (x == x ? nearest_even : 0x7fc00000) >> 16;
}
#else
typedef float stored;
INLINE float widen(stored x) { return x; }
INLINE stored narrow(float x) { return x; }
#endif

/* As in PyTorch, the first of equal values wins a pooling window, and NaN beats any number. */
INLINE int beats(float value, float best) { return (value > best) | (value != value); }

/* Start loading memory into the second-level cache, so that it arrives during a product. */
INLINE void prefetch(const void *start, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += 64) __builtin_prefetch((const char *)start + i, 0, 2);
}

/* A product's ROWS × VECTORS sums must fit in the registers. */
#if defined(__AVX512F__)
enum { LANES = 16, VECTORS = 4 };
#elif defined(__AVX__)
enum { LANES = 8, VECTORS = 2 };
#else
enum { LANES = 4, VECTORS = 4 };
#endif
enum { ROWS = 4 };
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

/* GCC would otherwise load the vector anew for each use, and loads are scarcer than products. */
#ifdef __AVX__
#define KEEP_IN_REGISTER(x) __asm__("" : "+v"(x))
#else
#define KEEP_IN_REGISTER(x)
#endif

typedef struct { const float *data; int64_t row_stride, column_stride; } strided;
enum mode { ASSIGN, ADD };

/* Assign or add to c (ROWS × columns) the product of a (ROWS × depth) and b (depth × columns). */
INLINE void multiply(enum mode mode, float *c, int64_t c_stride, strided a, const float *b,
                     int64_t b_stride, int64_t depth, int columns) {
    const int vectors = MIN(VECTORS, columns / LANES);
    for (int first = 0; first < columns; first += vectors * LANES) {
        vector sums[ROWS][VECTORS] = {0};
        for (int64_t k = 0; k < depth; k++)
            for (int j = 0; j < vectors; j++) {
                vector row = *(const vector *)(b + k * b_stride + first + j * LANES);
                KEEP_IN_REGISTER(row);
                for (int i = 0; i < ROWS; i++)
                    sums[i][j] += a.data[i * a.row_stride + k * a.column_stride] * row;
            }
        for (int i = 0; i < ROWS; i++)
            for (int j = 0; j < vectors; j++) {
                vector *target = (vector *)(c + i * c_stride + first + j * LANES);
                if (mode == ADD) *target += sums[i][j];
                else *target = sums[i][j];
            }
    }
}
