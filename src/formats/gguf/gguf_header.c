#include "formats/gguf/gguf_header.h"

#include <string.h>

#include "base/sizes.h"

enum { GGUF_VERSION = 3 };

void gguf_append(gguf_header *h, const void *value, int64_t bytes) {
    h->lacks_memory |= buffer_append(&h->bytes, value, bytes, NULL) != ORTHIC_OK;
}

static void append_32(gguf_header *h, uint32_t value) { gguf_append(h, &value, sizeof value); }
static void append_64(gguf_header *h, int64_t value) { gguf_append(h, &value, sizeof value); }

void gguf_append_string(gguf_header *h, const char *text, int64_t count) {
    append_64(h, count);
    gguf_append(h, text, count);
}

static void add_key(gguf_header *h, const char *prefix, const char *name, gguf_value_type type) {
    char key[128];
    gguf_append_string(h, key, snprintf(key, sizeof key, "%s%s", prefix, name));
    append_32(h, type);
    h->keys++;
}

void gguf_add_count(gguf_header *h, const char *prefix, const char *name, int64_t value) {
    add_key(h, prefix, name, GGUF_UINT32);
    append_32(h, (uint32_t)value);
}

void gguf_add_real(gguf_header *h, const char *prefix, const char *name, double value) {
    add_key(h, prefix, name, GGUF_FLOAT32);
    gguf_append(h, &(float){(float)value}, sizeof(float));
}

void gguf_add_switch(gguf_header *h, const char *prefix, const char *name, bool value) {
    add_key(h, prefix, name, GGUF_BOOL);
    gguf_append(h, &(uint8_t){value}, 1);
}

void gguf_add_text(gguf_header *h, const char *prefix, const char *name, const char *text) {
    add_key(h, prefix, name, GGUF_STRING);
    gguf_append_string(h, text, (int64_t)strlen(text));
}

void gguf_add_array(gguf_header *h, const char *prefix, const char *name, gguf_value_type type,
                    int64_t count) {
    add_key(h, prefix, name, GGUF_ARRAY);
    append_32(h, type);
    append_64(h, count);
}

void gguf_add_tensor(gguf_header *h, const char *name, int rank, const int64_t *shape,
                     uint32_t type, int64_t offset) {
    gguf_append_string(h, name, (int64_t)strlen(name));
    append_32(h, (uint32_t)rank);
    for (int axis = 0; axis < rank; axis++)
        append_64(h, shape[axis]);
    append_32(h, type);
    append_64(h, offset);
    h->tensors++;
}

void gguf_write_padding(int64_t bytes, FILE *stream) {
    static const char zeros[GGUF_ALIGNMENT];
    fwrite(zeros, 1, (size_t)(round_up(bytes, GGUF_ALIGNMENT) - bytes), stream);
}

void gguf_header_write(const gguf_header *h, FILE *stream) {
    const struct {
        char magic[4];
        uint32_t version;
        uint64_t tensors, keys;
    } start = {.magic = {'G', 'G', 'U', 'F'},
               .version = GGUF_VERSION,
               .tensors = h->tensors,
               .keys = h->keys};
    fwrite(&start, sizeof start, 1, stream);
    fwrite(h->bytes.data, 1, (size_t)h->bytes.count, stream);
    gguf_write_padding((int64_t)sizeof start + h->bytes.count, stream);
}
