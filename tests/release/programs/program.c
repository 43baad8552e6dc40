#include "program.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

orthic_context *context;
orthic_error error;

void check(bool holds, const char *text, const char *file, int line) {
    if (holds)
        return;
    fprintf(stderr, "%s:%d: %s does not hold; the last error: %s\n", file, line, text,
            error.message);
    exit(1);
}

static void *before_a_fence(size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = (bytes / page + 1) * page;
    char *start =
        mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && mprotect(start + usable, page, PROT_NONE) == 0);
    return start + usable - bytes;
}

void *fenced(const void *value, size_t bytes, size_t used) {
    char *copy = memcpy(before_a_fence(bytes), value, bytes);
    if (RELEASE_HEADERS)
        memset(copy + used, 0x7f, bytes - used);
    return copy;
}

static int64_t count_of(const orthic_tensor *tensor) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

orthic_tensor *new_tensor(uint32_t seed, int32_t rank, const int64_t *shape) {
    orthic_tensor *tensor = before_a_fence(sizeof *tensor);
    *tensor = orthic_dense(NULL, ORTHIC_FLOAT32, rank, shape);
    float *values = tensor->data = before_a_fence((size_t)count_of(tensor) * sizeof(float));
    for (int64_t i = 0; seed && i < count_of(tensor); i++) {
        uint32_t bits = (seed * 1009 + (uint32_t)i) * 2654435761U;
        bits = (bits ^ bits >> 15) * 2246822519U;
        values[i] = (float)(bits >> 16) / 32768 - 1;
    }
    return tensor;
}

#ifdef RECORDING
void expect_tensor(const char *name, const orthic_tensor *dense) {
    printf("%s:", name);
    for (int64_t i = 0; i < count_of(dense); i++)
        printf(" %.7g", ((const float *)dense->data)[i]);
    putchar('\n');
}
#else
void expect_tensor(const char *name, const orthic_tensor *dense) {
    static char line[1 << 14];
    const size_t length = strlen(name);
    FILE *results = fopen(SOURCE_FOLDER "/tests/data/release-0.1/results.txt", "r");
    CHECK(results);
    do
        check(fgets(line, sizeof line, results), name, "results.txt", 0);
    while (strncmp(line, name, length) != 0 || line[length] != ':');
    fclose(results);
    char *rest = line + length + 1;
    for (int64_t i = 0; i < count_of(dense); i++) {
        CHECK(*rest == ' ');
        const double got = ((const float *)dense->data)[i], expected = strtod(rest, &rest);
        if (!(fabs(got - expected) <= 5e-5 * fmax(1, fabs(expected)))) {
            fprintf(stderr, "%s[%d] is %.7g, but was %.7g\n", name, (int)i, got, expected);
            exit(1);
        }
    }
    CHECK(*rest == '\n');
}
#endif

void expect_number(const char *name, double value) {
    const orthic_tensor one = orthic_matrix(&(float){(float)value}, 1, 1);
    expect_tensor(name, &one);
}

static char folder[] = "/tmp/orthic-test-XXXXXX";

static void remove_folder(void) {
    char line[64];
    snprintf(line, sizeof line, "rm -r %s", folder);
    if (system(line) != 0) // NOLINT(bugprone-command-processor): the test's own words
        _exit(1);
}

int main(void) {
    CHECK(mkdtemp(folder) && chdir(folder) == 0 && atexit(remove_folder) == 0);
    orthic_context_options options = orthic_context_defaults();
    options.threads = 2;
    OK(orthic_context_create(PASSED(options, isa), &context, &error));
    run();
    orthic_context_destroy(context);
    return 0;
}
