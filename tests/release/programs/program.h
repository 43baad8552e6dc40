/* What the programs share. Like a user's, they know only the public headers and the shared
 * libraries, so they do without tests/support. */
#pragma once

#include <orthic/orthic.h>

extern orthic_context *context;
extern orthic_error error;

/* Each program defines it, and runs in an empty folder of its own. */
void run(void);

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == ORTHIC_OK)
void check(bool holds, const char *text, const char *file, int line);

/* A dense float32 tensor of values in (-1, 1) that depend on `seed` alone; of zeros for seed 0. */
#define TENSOR(seed, ...) \
    new_tensor(seed, sizeof (int64_t[]){__VA_ARGS__} / sizeof(int64_t), (int64_t[]){__VA_ARGS__})
orthic_tensor *new_tensor(uint32_t seed, int32_t rank, const int64_t *shape);

/* A copy of a struct that ends at a page that faults. With the release's headers, the padding after
 * its last field is not zero either: a library must not find a new field in either place. */
#define PASSED(value, last_field)                                         \
    (__typeof__(value) *)fenced(&(value), sizeof(value),                  \
                                offsetof(__typeof__(value), last_field) + \
                                    sizeof((value).last_field))
void *fenced(const void *value, size_t bytes, size_t used);

/* Compares with the line of that name in results.txt, or with RECORDING defined, prints it. */
void expect_tensor(const char *name, const orthic_tensor *dense);
void expect_number(const char *name, double value);
