/* Loops whose verdict is known, for test_check_spills.py. */

typedef float vector __attribute__((vector_size(16)));

static __attribute__((used)) void sample_in_registers(long k, const vector *a, const vector *b,
                                                      vector *out) {
    vector sum = {0};
    for (long p = 0; p < k; p++)
        sum += a[p] * b[p];
    *out = sum;
}

static __attribute__((used)) void sample_spilling(long k, const vector *a, const vector *b,
                                                  vector *out) {
    enum { SUMS = 48 }; /* more than any instruction set has registers */
    vector sums[SUMS] = {0};
    for (long p = 0; p < k; p++, a += SUMS) {
#pragma GCC unroll 48
        for (int i = 0; i < SUMS; i++)
            sums[i] += a[i] * b[p];
    }
#pragma GCC unroll 48
    for (int i = 0; i < SUMS; i++)
        out[i] = sums[i];
}

static __attribute__((used)) void sample_without_accumulator(long k, const vector *a,
                                                             const vector *b, vector *out) {
    for (long p = 0; p < k; p++)
        out[p] = a[p] * b[p] + b[p];
}
