#include <archive.h>
#include <csv.h>
#include <jansson.h>
#include <utf8proc.h>
#include <yaml.h>

#include "base/system.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "cuda/api.h"
#include "data/rows/duckdb_api.h"
#include "distributed/ranks.h"
#include "matmul/matmul.h"
#include "matmul/precision.h"
#include "tokenizer/patterns/matcher.h"

typedef struct {
    bool settings;
} info_flags;

static const option flags[] = {
    {FLAG(info_flags, settings, OPTION_SWITCH), .preset = "false",
     .help = "Print the reference of the trainer's settings instead, as Markdown."},
};

static void print_cuda(void) {
    cuda_api api;
    orthic_error cause;
    if (cuda_api_load(&api, &cause) != ORTHIC_OK) {
        print_message(stdout, "CUDA: none (%s)", cause.message);
        return;
    }
    printf("CUDA: a driver for %d.%d, and cuBLAS %d.%d %s grouped products\n",
           api.driver_version / 1000, api.driver_version % 1000 / 10, api.blas_major,
           api.blas_minor, api.cublasGemmGroupedBatchedEx ? "with" : "without");
    for (int i = 0, device; i < api.device_count; i++) {
        char name[160] = "";
        if (api.cuDeviceGet(&device, i) == DRIVER_OK)
            api.cuDeviceGetName(name, sizeof name, device);
        printf("cuda:%d: %s\n", i, name);
    }
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    info_flags given;
    TRY(arguments_parse(self, arguments, (argument_targets){&given}, error));
    if (given.settings)
        return print_settings_reference(error);
    orthic_context *context;
    TRY(orthic_context_create(NULL, &context, error));
    printf("version: %s\ninstruction set: %s\navailable sets:", orthic_version(),
           orthic_context_isa(context));
    for (int isa = ISA_COUNT - 1; isa >= 0; isa--)
        if (isa_available((isa_id)isa))
            printf(" %s", isa_name((isa_id)isa));
    printf("\nthreads: %d\n", orthic_context_threads(context));
    printf("FMA peak: %.0f GFLOP/s\n", measure_fma_peak(context) / 1e9);
    printf("int8 peak: %.0f GOP/s\n", measure_peak(context, FORMAT_INT8) / 1e9);
    static const char *const names[PRECISION_COUNT] = {[PRECISION_BF16] = "bf16",
                                                       [PRECISION_INT16] = "int16",
                                                       [PRECISION_INT8] = "int8",
                                                       [PRECISION_AUTO] = "auto",
                                                       [PRECISION_FLOAT8_ROWWISE] = "float8"};
    for (precision_kind precision = 0; precision < PRECISION_COUNT; precision++)
        if (names[precision])
            printf("%s: %s\n", names[precision], precision_remark(context, precision).text);
    printf("memory: %s available of %s\n", bytes_text(system_memory_available()).text,
           bytes_text(system_memory_total()).text);
    printf("libraries: libyaml %s, jansson " JANSSON_VERSION
           ", PCRE2 %d.%d, utf8proc %s, %s, libcsv %d.%d\n",
           yaml_get_version_string(), PCRE2_MAJOR, PCRE2_MINOR, utf8proc_version(),
           archive_version_string(), CSV_MAJOR, CSV_MINOR);
    duckdb_api duckdb;
    orthic_error cause;
    if (duckdb_load(&duckdb, &cause) == ORTHIC_OK)
        printf("Parquet: through DuckDB %s\n", duckdb.library_version());
    else
        print_message(stdout, "Parquet: none (%s)", cause.message);
    const transport *mpi;
    if (transport_load(&mpi, &cause) == ORTHIC_OK)
        puts("MPI: available under a launcher");
    else
        print_message(stdout, "MPI: none (%s)", cause.message);
    print_cuda();
    orthic_context_destroy(context);
    return ORTHIC_OK;
}

const command info_command = {
    .name = "info",
    .synopsis = "",
    .summary = "Print the version, and what Orthic finds on this machine.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
