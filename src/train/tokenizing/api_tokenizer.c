#include "train/tokenizing/api_tokenizer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"

orthic_status orthic_tokenizer_open(const char *path, orthic_tokenizer **tokenizer,
                                    orthic_error *error) {
    if (!path || !tokenizer)
        return FAIL(error, ORTHIC_INVALID, "%s is NULL", path ? "tokenizer" : "path");
    orthic_tokenizer *made = *tokenizer = calloc(1, sizeof *made);
    if (!made)
        return OUT_OF_MEMORY(error, (int64_t)sizeof *made, "the tokenizer");
    orthic_status status = tokenizer_files_read(path, &made->files, error);
    if (status == ORTHIC_OK)
        status = tokenizer_open(&made->files, &made->opened, error);
    if (status != ORTHIC_OK) {
        orthic_tokenizer_close(made);
        *tokenizer = NULL;
    }
    return status;
}

void orthic_tokenizer_close(orthic_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    tokenizer_close(&tokenizer->opened);
    tokenizer_files_free(&tokenizer->files);
    tokenizer_memory_free(&tokenizer->memory);
    free(tokenizer->ids.data);
    free(tokenizer->text.data);
    free(tokenizer);
}

orthic_status orthic_tokenizer_encode(orthic_tokenizer *tokenizer, const char *text, size_t bytes,
                                      const int32_t **ids, int64_t *count, orthic_error *error) {
    if (!tokenizer || !text || !ids || !count)
        return FAIL(error, ORTHIC_INVALID, "tokenizer, text, ids and count may not be NULL");
    if (bytes > INT64_MAX / 2)
        return FAIL(error, ORTHIC_INVALID, "bytes is %zu, which no text has", bytes);
    tokenizer->ids.count = 0;
    TRY(marks_append(&tokenizer->opened.before, &tokenizer->ids, error));
    TRY(tokenizer_encode(&tokenizer->opened, &tokenizer->memory, text, (int64_t)bytes,
                         &tokenizer->ids, error));
    TRY(marks_append(&tokenizer->opened.after, &tokenizer->ids, error));
    *ids = (const int32_t *)tokenizer->ids.data,
    *count = tokenizer->ids.count / (int64_t)sizeof **ids;
    return ORTHIC_OK;
}

orthic_status orthic_tokenizer_decode(orthic_tokenizer *tokenizer, const int32_t *ids,
                                      int64_t count, const char **text, size_t *bytes,
                                      orthic_error *error) {
    if (!tokenizer || (!ids && count > 0) || !text || !bytes)
        return FAIL(error, ORTHIC_INVALID, "tokenizer, ids, text and bytes may not be NULL");
    if (count < 0)
        return FAIL(error, ORTHIC_INVALID, "count is %" PRId64 "; it may not be negative", count);
    byte_buffer *out = &tokenizer->text;
    out->count = 0;
    TRY(buffer_reserve(out, 0, error));
    const text_tokenizer *t = &tokenizer->opened;
    for (int64_t i = 0; i < count; i++)
        if (ids[i] < 0 || ids[i] >= t->size)
            return FAIL(error, ORTHIC_INVALID,
                        "ids[%" PRId64 "] is %" PRId32 ", but the tokenizer has %" PRId32 " tokens",
                        i, ids[i], t->size);
    decoder_state state = {0};
    orthic_status status = ORTHIC_OK;
    for (int64_t i = 0; status == ORTHIC_OK && i < count; i++)
        status = tokenizer_decode(t, &tokenizer->memory, &state, ids[i], out, error);
    if (status == ORTHIC_OK)
        status = tokenizer_decode_end(t, &tokenizer->memory, &state, out, error);
    free(state.held.data);
    TRY(status);
    out->data[out->count] = '\0';
    *text = out->data, *bytes = (size_t)out->count;
    return ORTHIC_OK;
}
