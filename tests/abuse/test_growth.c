/* The processor time and the memory of generate and eval, at ten times the rows and the streams. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "support/abuse.h"
#include "support/command.h"

typedef struct {
    double seconds, bytes;
} cost;

/* No two rows are alike. */
static void write_rows(int rows) {
    FILE *file = fopen("rows.jsonl", "w");
    assert_non_null(file);
    for (int i = 0; i < rows; i++)
        fprintf(file, "{\"prompt\": \"%d twice?\", \"completion\": \"%d\"}\n", i, 2 * i % 100);
    assert_int_equal(fclose(file), 0);
}

static cost cost_of(const char *command, int rows, int streams) {
    char line[256];
    write_rows(rows);
    snprintf(line, sizeof line, "%s --data rows.jsonl --threads 1 --streams %d", command, streams);
    int status;
    struct rusage usage;
    assert_true(wait4(start_command(line), &status, 0, &usage) > 0);
    if (status != 0)
        fail_msg("orthic %s: %s", line, read_text("stderr.log"));
#ifndef __APPLE__
    usage.ru_maxrss *= 1024;
#endif
    const cost spent = {.seconds = processor_seconds(&usage), .bytes = (double)usage.ru_maxrss};
    printf("%s, %d rows, %d streams: %.3f s, %.1f MiB\n", command, rows, streams, spent.seconds,
           spent.bytes / (1 << 20));
    return spent;
}

/* Quadratic work would take a hundred times as long. With the same rows, more streams are no more
 * work. Each row and each stream may keep only a fixed amount of memory. */
static void assert_grows_linearly(const char *command) {
    enum { STREAMS = 100, BYTES_PER_ROW = 1000, BYTES_PER_STREAM = 20000 };
    const int rows = trials(1500, 20000);
    enter_fresh_folder();
    shell("cp -r " SOURCE_FOLDER "/tests/data/version-2/adapter-run/* .");
    const cost first = cost_of(command, rows, STREAMS),
               more_rows = cost_of(command, 10 * rows, STREAMS),
               more_streams = cost_of(command, rows, 10 * STREAMS);
    assert_true(more_rows.seconds < 25 * first.seconds);
    assert_true(more_streams.seconds < 5 * first.seconds);
#ifndef __SANITIZE_ADDRESS__ /* it holds freed memory back */
    assert_true(more_rows.bytes - first.bytes < 9.0 * rows * BYTES_PER_ROW);
    assert_true(more_streams.bytes - first.bytes < 9.0 * STREAMS * BYTES_PER_STREAM);
#endif
}

TEST(generate_grows_linearly) { assert_grows_linearly("generate run --tokens 4 --temperature 1"); }
TEST(so_does_eval_with_its_loss_and_its_answers) { assert_grows_linearly("eval run --generate"); }
