/* The start of a GGUF file, version 3: typed keys, and then a list of the tensors. */
#pragma once

#include "files/files.h"

typedef enum {
    GGUF_UINT32 = 4,
    GGUF_INT32 = 5,
    GGUF_FLOAT32 = 6,
    GGUF_BOOL = 7,
    GGUF_STRING = 8,
    GGUF_ARRAY = 9,
} gguf_value_type;

enum { GGUF_ALIGNMENT = 32 }; /* of each tensor's data */

/* Start from {0}, and free() `bytes.data`. Numbers are little-endian, as in memory. */
typedef struct {
    byte_buffer bytes;
    uint64_t keys, tensors;
    bool lacks_memory; /* for something that was appended */
} gguf_header;

/* The bare values. */
void gguf_append(gguf_header *h, const void *value, int64_t bytes);
void gguf_append_string(gguf_header *h, const char *text, int64_t count);

/* All keys come before the first tensor. A name is `prefix` and `name` together. */
void gguf_add_count(gguf_header *h, const char *prefix, const char *name, int64_t value);
void gguf_add_real(gguf_header *h, const char *prefix, const char *name, double value);
void gguf_add_switch(gguf_header *h, const char *prefix, const char *name, bool value);
void gguf_add_text(gguf_header *h, const char *prefix, const char *name, const char *text);
/* The caller then appends the elements. */
void gguf_add_array(gguf_header *h, const char *prefix, const char *name, gguf_value_type type,
                    int64_t count);

/* The contiguous dimension comes first. `type` is ggml's, and `offset` counts from the first
 * tensor's data. */
void gguf_add_tensor(gguf_header *h, const char *name, int rank, const int64_t *shape,
                     uint32_t type, int64_t offset);

/* With the padding up to the first tensor's data. */
void gguf_header_write(const gguf_header *h, FILE *stream);
/* The zeros that follow so many bytes. */
void gguf_write_padding(int64_t bytes, FILE *stream);
