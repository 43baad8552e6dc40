#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/bench/device.h"
#include "cli/bench/timing.h"
#include "cli/command.h"
#include "orthic/ops.h"

typedef struct {
    int64_t m, n, k, threads;
} matmul_flags;

static const option flags[] = {
    {FLAG(matmul_flags, m, OPTION_INTEGER), .least = 1, .most = 1e9,
     .help = "Time one size, [m, k] times [k, n], in place of the layers of three models."},
    {FLAG(matmul_flags, n, OPTION_INTEGER), .least = 1, .most = 1e9, .help = "As m unless given."},
    {FLAG(matmul_flags, k, OPTION_INTEGER), .least = 1, .most = 1e9, .help = "As m unless given."},
    THREADS_FLAG(matmul_flags),
};

typedef struct {
    const char *name;
    int64_t m, n, k;
    bool a_transposed, b_transposed;
} product_shape;

typedef struct {
    orthic_context *context;
    orthic_tensor a, b, c;
} product;

static orthic_status multiply(void *argument, orthic_error *error) {
    const product *p = argument;
    return orthic_matmul(p->context, 1, &p->a, &p->b, 0, &p->c, error);
}

static orthic_status random_matrix(int64_t rows, int64_t cols, bool transposed, uint64_t seed,
                                   orthic_tensor *matrix, orthic_error *error) {
    float *values;
    TRY(random_array(rows * cols, seed, &values, error));
    *matrix = transposed ? orthic_transposed(orthic_matrix(values, cols, rows))
                         : orthic_matrix(values, rows, cols);
    return ORTHIC_OK;
}

static double element(const orthic_tensor *matrix, int64_t row, int64_t col) {
    return ((const float *)matrix->data)[row * matrix->strides[0] + col * matrix->strides[1]];
}

/* Compares elements along the diagonal, corners included, with float64 sums. */
static orthic_status check_result(const product *p, product_shape s, orthic_error *error) {
    for (int64_t i = 0; i <= 16; i++) {
        const int64_t row = (s.m - 1) * i / 16, col = (s.n - 1) * i / 16;
        double sum = 0;
        for (int64_t depth = 0; depth < s.k; depth++)
            sum += element(&p->a, row, depth) * element(&p->b, depth, col);
        if (!(fabs(element(&p->c, row, col) - sum) <= 1e-4 * sqrt((double)s.k)))
            return FAIL(error, ORTHIC_BAD_DATA, "the product is wrong: %g in place of %g",
                        element(&p->c, row, col), sum);
    }
    return ORTHIC_OK;
}

static orthic_status measure_on(product *p, product_shape s, orthic_error *error) {
    TRY(random_matrix(s.m, s.k, s.a_transposed, 1, &p->a, error));
    TRY(random_matrix(s.k, s.n, s.b_transposed, 2, &p->b, error));
    TRY(random_matrix(s.m, s.n, false, 3, &p->c, error));
    contender ours = {multiply, p};
    double peak;
    TRY(time_interleaved(p->context, &ours, 1, &peak, error));
    TRY(check_result(p, s, error));
    const double rate = 2.0 * (double)s.m * (double)s.n * (double)s.k / median_seconds(&ours);
    printf("%-18s %6" PRId64 " %6" PRId64 " %6" PRId64 " %9.1f %6.0f%% %9.1f %7.0f%%\n", s.name,
           s.m, s.n, s.k, rate / 1e9, spread_percent(&ours), peak / 1e9, 100 * rate / peak);
    fflush(stdout);
    return ORTHIC_OK;
}

static orthic_status measure(orthic_context *context, product_shape shape, orthic_error *error) {
    product p = {context};
    const orthic_status status = measure_on(&p, shape, error);
    free(p.a.data);
    free(p.b.data);
    free(p.c.data);
    return status;
}

/* The three products of each linear layer in a block of the standard shapes. */
static orthic_status measure_layers(orthic_context *context, orthic_error *error) {
    static const struct {
        const char *name;
        int64_t tokens, d_model;
    } models[] = {{"S", 768, 128}, {"M", 2048, 384}, {"L", 1024, 768}};
    static const struct {
        const char *name;
        int64_t inputs, outputs; /* in multiples of d_model */
    } layers[] = {{"qkv", 1, 3}, {"out", 1, 1}, {"up", 1, 4}, {"down", 4, 1}};
    for (int i = 0; i < COUNT_OF(models) * COUNT_OF(layers); i++) {
        const int model = i / (int)COUNT_OF(layers), layer = i % (int)COUNT_OF(layers);
        const int64_t tokens = models[model].tokens,
                      in = models[model].d_model * layers[layer].inputs,
                      out = models[model].d_model * layers[layer].outputs;
        product_shape shapes[] = {{"forward", tokens, out, in, false, true},
                                  {"dx", tokens, in, out, false, false},
                                  {"dweight", out, in, tokens, true, false}};
        for (int j = 0; j < COUNT_OF(shapes); j++) {
            char name[32];
            snprintf(name, sizeof name, "%s %s %s", models[model].name, layers[layer].name,
                     shapes[j].name);
            shapes[j].name = name;
            TRY(measure(context, shapes[j], error));
        }
    }
    return ORTHIC_OK;
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    matmul_flags given = {0};
    TRY(arguments_parse(self, arguments, (argument_targets){&given}, error));
    if (!given.m && (given.n || given.k))
        return FAIL(error, ORTHIC_INVALID, "--n and --k need --m");
    orthic_context *context;
    TRY(context_with_threads(given.threads, &context, error));
    printf("float32 on %s; median of %d rounds\n", processor_label(context).text, TIMING_ROUNDS);
    printf("%-18s %6s %6s %6s %9s %7s %9s %8s\n", "product", "m", "n", "k", "GFLOP/s", "spread",
           "FMA peak", "of peak");
    const product_shape one = {"a b", given.m, given.n ? given.n : given.m,
                               given.k ? given.k : given.m};
    const orthic_status status =
        given.m ? measure(context, one, error) : measure_layers(context, error);
    orthic_context_destroy(context);
    return status;
}

const command bench_matmul_command = {
    .name = "bench matmul",
    .synopsis = "[--m M [--n N] [--k K]]",
    .summary = "Measure matrix products against the processor's peak.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
