#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/system.h"
#include "base/tensor.h"
#include "cli/bench/device.h"
#include "cli/bench/timing.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "linalg/newton_schulz.h"
#include "matmul/precision.h"
#include "report/plot.h"

#define PLOT_FOLDER "plots"
#define PLOT_FILE PLOT_FOLDER "/newton_schulz.svg"
enum { PLAIN, TUNED, INPUT, MAX_SIZES = 8 };

typedef struct {
    bool single, grid, plot, allow_16_bit;
    int64_t m, n, batch_size, expansion, threads;
    int dtype, device;
    const char *out;
} iteration_flags;

static const option flags[] = {
    {FLAG(iteration_flags, single, OPTION_SWITCH), .help = "Time one size, m by n."},
    {FLAG(iteration_flags, grid, OPTION_SWITCH),
     .help =
         "Time m from 128 up to 2048, as far as m times n is at most 2048 squared. The default."},
    {FLAG(iteration_flags, plot, OPTION_SWITCH),
     .help = "Time squares of 128, 256, ..., 896, and draw their TFLOPS."},
    {FLAG(iteration_flags, m, OPTION_INTEGER), .least = 1, .most = 1e6,
     .help = "Rows, for --single."},
    {FLAG(iteration_flags, n, OPTION_INTEGER), .least = 1, .most = 1e6,
     .help = "Columns, for --single; as m unless given."},
    {FLAG(iteration_flags, batch_size, OPTION_INTEGER), .least = 1, .most = 1e6, .preset = "1",
     .help = "Matrices per call."},
    {FLAG(iteration_flags, expansion, OPTION_INTEGER), .least = 1, .most = 1024, .preset = "1",
     .help = "n over m, for --grid."},
    {FLAG(iteration_flags, dtype, OPTION_CHOICE), .choices = "float32, bfloat16, float16",
     .preset = "bfloat16", .help = "Of the input and the output, and on a GPU of the steps."},
    {FLAG(iteration_flags, allow_16_bit, OPTION_SWITCH),
     .help = "On a CPU, the tuned iteration multiplies in 16 bits where that is faster."},
    DEVICE_FLAG(iteration_flags),
    {FLAG(iteration_flags, out, OPTION_STRING),
     .help = "Draw into this SVG file; with --plot it is " PLOT_FILE " unless given."},
    THREADS_FLAG(iteration_flags),
};

typedef struct {
    orthic_context *context;
    orthic_newton_schulz_options options;
    orthic_tensor x, out;
} iteration;

typedef struct {
    orthic_context *context;
    iteration_flags given;
    device_label label;
    orthic_tensor placed[3]; /* both outputs and the input, on the device */
    plot_point tflops[2][MAX_SIZES];
    int sizes;
} benchmark;

static orthic_status iterate(void *argument, orthic_error *error) {
    const iteration *it = argument;
    return orthic_newton_schulz(it->context, &it->x, &it->out, &it->options, error);
}

static orthic_status check_agreement(const orthic_tensor outputs[2], double tolerance,
                                     orthic_error *error) {
    double difference = 0, size = 0;
    for (int64_t i = 0; i < tensor_count(outputs); i += 7) {
        const double plain = element_of(&outputs[PLAIN], i);
        difference += pow(plain - element_of(&outputs[TUNED], i), 2), size += pow(plain, 2);
    }
    if (!(sqrt(difference / size) < tolerance))
        return FAIL(error, ORTHIC_BAD_DATA, "the two iterations differ by %g",
                    sqrt(difference / size));
    return ORTHIC_OK;
}

/* `arrays` has room for both outputs and the input as float32. */
static orthic_status time_forms(benchmark *b, const int64_t shape[3], float *arrays,
                                contender contenders[2], double *peak, orthic_error *error) {
    const orthic_device device = (orthic_device)b->given.device;
    const int64_t count = shape[0] * shape[1] * shape[2];
    orthic_tensor host[3];
    for (int i = 0; i < 3; i++) {
        host[i] = orthic_dense(arrays + i * count, (orthic_dtype)b->given.dtype, 3, shape);
        if (i == INPUT)
            tensor_store(&host[i], 0, count, arrays);
        TRY(device_place(b->context, device, &host[i], &b->placed[i], error));
    }
    iteration forms[2];
    for (int i = PLAIN; i <= TUNED; i++) {
        forms[i] = (iteration){b->context, orthic_newton_schulz_defaults(), b->placed[INPUT],
                               b->placed[i]};
        forms[i].options.table = ORTHIC_FIVE_STEP;
        forms[i].options.form = i == PLAIN ? ORTHIC_FORM_PLAIN : ORTHIC_FORM_AUTO;
        forms[i].options.allows_bfloat16 = i == TUNED && b->given.allow_16_bit;
        contenders[i] = (contender){iterate, &forms[i], device};
    }
    TRY(time_interleaved(b->context, contenders, 2, device == ORTHIC_CPU ? peak : NULL, error));
    for (int i = PLAIN; i <= TUNED; i++)
        TRY(device_fetch(b->context, &b->placed[i], &host[i], error));
    if (device != ORTHIC_CPU && host->dtype != ORTHIC_FLOAT32)
        return check_agreement(host, 0.2, error);
    return check_agreement(host, b->given.allow_16_bit ? 0.06 : 1e-2, error);
}

static orthic_status measure_on(benchmark *b, int64_t m, int64_t n, float *arrays,
                                orthic_error *error) {
    const int64_t shape[] = {b->given.batch_size, m, n}, count = shape[0] * m * n;
    contender contenders[2];
    double peak = 0;
    TRY(time_forms(b, shape, arrays, contenders, &peak, error));
    /* Both count the plain iteration's operations, so the tuned one may pass the peak. */
    const double side = (double)min_i64(m, n),
                 flops = 5 * (4 * (double)count * side + 2 * (double)shape[0] * pow(side, 3));
    printf("%6" PRId64 " %6" PRId64, m, n);
    for (int i = PLAIN; i <= TUNED; i++) {
        b->tflops[i][b->sizes] =
            (plot_point){(double)m, flops / median_seconds(&contenders[i]) / 1e12};
        printf(" %11.3f %5.0f%% %7.3f", 1e3 * median_seconds(&contenders[i]),
               spread_percent(&contenders[i]), b->tflops[i][b->sizes].y);
    }
    printf(" %8.2fx", median_seconds(&contenders[PLAIN]) / median_seconds(&contenders[TUNED]));
    if (peak > 0)
        printf(" %11.3f", peak / 1e12);
    if (b->given.allow_16_bit)
        printf(" %9s", format_name(newton_schulz_format(b->context, min_i64(m, n))));
    putchar('\n');
    fflush(stdout);
    b->sizes++;
    return ORTHIC_OK;
}

static orthic_status measure(benchmark *b, int64_t m, int64_t n, orthic_error *error) {
    float *arrays;
    const int64_t count = b->given.batch_size * m * n,
                  scratch = 2 * m * n + 4 * min_i64(m, n) * min_i64(m, n);
    if (3 * count + scratch > system_memory_available() / (int64_t)sizeof(float))
        return OUT_OF_MEMORY(error, size_mul(3 * count + scratch, sizeof(float)), "the benchmark");
    TRY(random_array(3 * count, 1, &arrays, error));
    if (b->sizes == 0)
        printf("%s, batch %" PRId64
               ", %s; median of %d rounds\n%6s %6s %11s %6s %7s %11s %6s %7s %9s%s%s\n",
               dtype_name((orthic_dtype)b->given.dtype), b->given.batch_size, b->label.text,
               TIMING_ROUNDS, "m", "n", "plain ms", "spread", "TFLOPS", "tuned ms", "spread",
               "TFLOPS", "speed-up", b->given.device == ORTHIC_CPU ? " peak TFLOPS" : "",
               b->given.allow_16_bit ? "  products" : "");
    const orthic_status status = measure_on(b, m, n, arrays, error);
    for (int i = 0; i < COUNT_OF(b->placed); i++) {
        device_release(b->context, &b->placed[i]);
        b->placed[i] = (orthic_tensor){0};
    }
    free(arrays);
    return status;
}

static orthic_status measure_grid(benchmark *b, orthic_error *error) {
    const int64_t expansion = b->given.expansion;
    for (int64_t m = 128; m == 128 || m * m * expansion <= INT64_C(2048) * 2048; m *= 2)
        TRY(measure(b, m, m * expansion, error));
    printf("speed-ups:");
    for (int i = 0; i < b->sizes; i++)
        printf(" %.2f", b->tflops[TUNED][i].y / b->tflops[PLAIN][i].y);
    const double e = (double)expansion;
    printf("\nideal: %.2f with symmetric products, %.2f in the Gram form\n",
           (4 * e + 2) / (3 * e + 1), (20 * e + 10) / (6 * e + 14));
    return ORTHIC_OK;
}

static orthic_status measure_all(benchmark *b, orthic_error *error) {
    const iteration_flags *given = &b->given;
    TRY(device_describe(b->context, (orthic_device)given->device, &b->label, error));
    if (given->single)
        TRY(measure(b, given->m, given->n ? given->n : given->m, error));
    for (int64_t m = 128; given->plot && m <= 896; m += 128)
        TRY(measure(b, m, m, error));
    if (!given->single && !given->plot)
        TRY(measure_grid(b, error));
    if (!given->plot && !given->out)
        return ORTHIC_OK;
    if (!given->out)
        TRY(folder_create(PLOT_FOLDER, error));
    const plot_series series[] = {{"plain", b->tflops[PLAIN], b->sizes, true},
                                  {"tuned", b->tflops[TUNED], b->sizes, true}};
    const char *path = given->out ? given->out : PLOT_FILE;
    TRY(plot_write(
        path, &(plot){"Newton-Schulz", "rows", "TFLOPS of the plain iteration", series, 2, true}, 1,
        error));
    print_message(stderr, "the plot is in %s", path);
    return ORTHIC_OK;
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    benchmark b = {0};
    const iteration_flags *given = &b.given;
    TRY(arguments_parse(self, arguments, (argument_targets){&b.given}, error));
    if (given->single + given->grid + given->plot > 1)
        return FAIL(error, ORTHIC_INVALID,
                    "--single, --grid and --plot exclude each other; give one");
    b.given.single |= given->m && !given->grid && !given->plot;
    if (given->single ? !given->m : given->m || given->n)
        return FAIL(error, ORTHIC_INVALID, "%s",
                    given->single ? "--single needs --m" : "--m and --n belong to --single");
    if (given->expansion > 1 && (given->single || given->plot))
        return FAIL(error, ORTHIC_INVALID, "--expansion belongs to --grid");
    if (given->allow_16_bit && given->device != ORTHIC_CPU)
        return FAIL(error, ORTHIC_INVALID,
                    "--allow_16_bit is for a CPU; on a GPU --dtype sets that of the products");
    TRY(context_with_threads(given->threads, &b.context, error));
    const orthic_status status = measure_all(&b, error);
    orthic_context_destroy(b.context);
    return status;
}

const command bench_newton_schulz_command = {
    .name = "bench newton-schulz",
    .synopsis = "[--single --m M [--n N] | --grid [--expansion E] | --plot]",
    .summary = "Measure the tuned Newton-Schulz iteration against the plain one.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
