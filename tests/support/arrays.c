#include "support/arrays.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/dtypes/elements.h"
#include "base/random.h"
#include "base/tensor.h"

enum { GUARD_BYTES = 256, GUARD_VALUE = 0xff /* as floats, NaNs */ };

/* The start of each mapping. */
typedef struct mapping {
    struct mapping *next;
    size_t length;
    const unsigned char *data;
} mapping;

static mapping *mappings;

void *guarded_bytes(int64_t bytes) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t usable = round_up((int64_t)sizeof(mapping) + GUARD_BYTES + bytes, page);
    unsigned char *start = mmap(NULL, (size_t)(usable + page), PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(start != MAP_FAILED);
    assert_int_equal(mprotect(start + usable, (size_t)page, PROT_NONE), 0);
    unsigned char *data = start + usable - bytes;
    memset(data - GUARD_BYTES, GUARD_VALUE, GUARD_BYTES);
    *(mapping *)start = (mapping){mappings, (size_t)(usable + page), data};
    mappings = (mapping *)start;
    return data;
}

void release_arrays(void) {
    while (mappings) {
        mapping *first = mappings;
        mappings = first->next;
        for (int i = 1; i <= GUARD_BYTES; i++)
            if (first->data[-i] != GUARD_VALUE)
                fail_msg("byte %d before an array was written", i);
        munmap(first, first->length);
    }
}

float *filled_floats(int64_t count, float value) {
    float *values = guarded_bytes(count * (int64_t)sizeof(float));
    for (int64_t i = 0; i < count; i++)
        values[i] = value;
    return values;
}

float *random_floats(int64_t count) {
    static uint64_t calls;
    float *values = guarded_bytes(count * (int64_t)sizeof(float));
    random_normal(random_mix(++calls), 0, count, 1, values);
    return values;
}

float *copied_floats(const float *values, int64_t count) {
    return memcpy(guarded_bytes(count * (int64_t)sizeof(float)), values,
                  (size_t)count * sizeof(float));
}

void round_to_four_bits(float *values, int64_t count, int exponent) {
    for (int64_t i = 0; i < count; i++)
        values[i] = ldexpf(fminf(15, fmaxf(-15, roundf(ldexpf(values[i], -exponent)))), exponent);
}

void *converted(const float *values, int64_t count, orthic_dtype dtype) {
    void *copy = guarded_bytes(count * dtype_bytes(dtype));
    for (int64_t i = 0; i < count; i++)
        element_set(dtype, copy, i, values[i]);
    return copy;
}

float *as_floats(const void *values, int64_t count, orthic_dtype dtype) {
    float *copy = guarded_bytes(count * (int64_t)sizeof(float));
    for (int64_t i = 0; i < count; i++)
        copy[i] = (float)element_get(dtype, values, i);
    return copy;
}

double relative_distance(const float *got, const float *exact, int64_t count) {
    double squares[2] = {0};
    for (int64_t i = 0; i < count; i++)
        squares[0] += pow((double)got[i] - exact[i], 2), squares[1] += pow(exact[i], 2);
    return sqrt(squares[0] / squares[1]);
}

double *zero_doubles(int64_t count) { return guarded_bytes(count * (int64_t)sizeof(double)); }

double *widened(const float *values, int64_t count) {
    double *wide = zero_doubles(count);
    for (int64_t i = 0; i < count; i++)
        wide[i] = values[i];
    return wide;
}

void check_close(const float *got, const double *expected, int64_t count, double tolerance,
                 const char *file, int line) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(expected[i]));
    for (int64_t i = 0; i < count; i++)
        if (isnan(expected[i]) ? !isnan(got[i])
                               : !(fabs(got[i] - expected[i]) <= tolerance * largest))
            fail_msg("%s:%d: element %" PRId64 " of %" PRId64 " is %.9g, not %.9g within %.3g",
                     file, line, i, count, got[i], expected[i], tolerance * largest);
}
