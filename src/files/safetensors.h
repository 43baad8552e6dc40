/* Files in the safetensors format. Ours carry a version and a checksum in their metadata. */
#pragma once

#include <jansson.h>

#include "base/tensor.h"

/* A header with more could not be read again: each takes eight of the values that a JSON text may
 * have. Reading it takes about so much memory for each. */
enum { MAX_STORED_TENSORS = 499000, HEADER_BYTES_PER_TENSOR = 1100 };

typedef struct {
    char name[96];        /* needs no escapes in JSON */
    orthic_tensor tensor; /* dense, or float32 */
} named_tensor;

orthic_status safetensors_save(const char *path, const named_tensor *tensors, int64_t count,
                               orthic_error *error);

/* Tensors that are at hand one at a time. */
typedef struct {
    int64_t count;
    const named_tensor *(*describe)(void *user, int64_t index); /* NULL leaves it out */
    const void *(*fetch)(void *user, int64_t index);            /* its bytes in row-major order */
    void *user;
} tensor_source;
orthic_status safetensors_save_from(const char *path, const tensor_source *source,
                                    orthic_error *error);

typedef struct {
    const char *path;
    int file;
    int64_t data_start, data_bytes;
    json_t *header; /* without the tensors that were taken */
    uint64_t sum;   /* of those */
} safetensors_file;

/* Close the file after a failure too. `path` must outlive it. */
orthic_status safetensors_open(const char *path, safetensors_file *file, orthic_error *error);
void safetensors_close(safetensors_file *file);

/* Fills a tensor, which must have the file's shape. A float32 tensor also takes 16-bit values. */
orthic_status safetensors_take(safetensors_file *file, const named_tensor *to, orthic_error *error);

/* The same for a float32 tensor that has no memory and is not empty: hands on a few rows at a time.
 */
typedef void row_sink(void *user, int64_t first, int64_t count, const float *values);
orthic_status safetensors_take_rows(safetensors_file *file, const named_tensor *like,
                                    row_sink *sink, void *user, orthic_error *error);

/* Refuses a tensor that was not taken, unless `may_stay` accepts it, and verifies any checksum. */
typedef bool name_test(const char *name);
orthic_status safetensors_finish(const safetensors_file *file, name_test *may_stay,
                                 orthic_error *error);

/* NULL if the key is absent. */
const char *safetensors_metadata(const safetensors_file *file, const char *key);

typedef struct {
    const char *dtype; /* as the format spells it, such as "F32" */
    int32_t rank;
    int64_t shape[ORTHIC_MAX_RANK], start, bytes;
} safetensors_entry;

orthic_status safetensors_find(const safetensors_file *file, const char *name,
                               safetensors_entry *entry, orthic_error *error);
orthic_status safetensors_read(const safetensors_file *file, const safetensors_entry *entry,
                               void *bytes, orthic_error *error);
