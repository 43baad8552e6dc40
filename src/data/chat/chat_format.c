#include "data/chat/chat_format.h"

#include <inttypes.h>
#include <time.h>

#include "data/chat/template_probe.h"
#include "data/chat/template_sources.h"

enum { DAY_SECONDS = 24 * 60 * 60 };

int64_t template_date(int64_t stored_seconds) {
    return stored_seconds ? stored_seconds : time(NULL) / DAY_SECONDS * DAY_SECONDS;
}

static orthic_status open_tokenizer(const tokenizer_files *files, chat_format *made,
                                    orthic_error *error) {
    if (!made->tokenizer) {
        TRY(tokenizer_open(files, &made->opened, error));
        made->tokenizer = &made->opened;
    }
    const text_tokenizer *t = made->tokenizer;
    if (made->vocab_size)
        TRY(tokenizer_check_fits(t, files, made->vocab_size, error));
    if (!t->splits_special && (!made->vocab_size || t->end_of_text < made->vocab_size))
        made->end_of_text = tokenizer_added(t, t->end_of_text);
    return ORTHIC_OK;
}

static orthic_status open_template(chat_format *made, const byte_buffer *source,
                                   int64_t date_seconds, chat_template *template,
                                   orthic_error *error) {
    if (!source->data)
        return ORTHIC_OK;
    made->uses_date |= strstr(source->data, "strftime_now") != NULL;
    TRY(chat_template_open(source, made->tokenizer, date_seconds, template, error));
    return template_probe(template, template == &made->tool_use, error);
}

static orthic_status open_templates(tokenizer_files *files, template_sources *sources,
                                    int64_t date_seconds, chat_format *made, orthic_error *error) {
    TRY(template_sources_read(files, sources, error));
    made->file = sources->file;
    if (!made->file) {
        TRY(template_write_default(made->tokenizer, made->end_of_text, &sources->plain, error));
        TRY(buffer_append(&files->texts[FILE_OF_CHAT_TEMPLATE], sources->plain.data,
                          sources->plain.count, error));
    }
    orthic_status status = open_template(made, &sources->plain, date_seconds, &made->plain, error);
    if (status == ORTHIC_OK)
        status = open_template(made, &sources->tool_use, date_seconds, &made->tool_use, error);
    return status == ORTHIC_BAD_DATA && made->file
               ? error_prefix(error, status, "the chat template in %s: ",
                              path_beside(files->path.text, made->file).text)
               : status;
}

orthic_status chat_format_open(tokenizer_files *files, const text_tokenizer *opened,
                               int64_t vocab_size, int64_t date_seconds, chat_format *made,
                               orthic_error *error) {
    *made = (chat_format){.tokenizer = opened, .vocab_size = vocab_size};
    if (has_tokenizer(files))
        TRY(open_tokenizer(files, made, error));
    template_sources sources = {0};
    const orthic_status status = open_templates(files, &sources, date_seconds, made, error);
    template_sources_free(&sources);
    return status;
}

void chat_format_close(chat_format *self) {
    chat_template_close(&self->plain);
    chat_template_close(&self->tool_use);
    tokenizer_close(&self->opened);
}

orthic_status chat_format_choose(const chat_format *self, const json_t *variables,
                                 const chat_template **chosen, orthic_error *error) {
    const bool has_tools = !json_is_unset(json_object_get(variables, "tools"));
    *chosen = has_tools && self->tool_use.parsed ? &self->tool_use : &self->plain;
    return (*chosen)->parsed ? ORTHIC_OK
                             : FAIL(error, ORTHIC_BAD_DATA,
                                    "it has no tools, and none of the model's chat templates is "
                                    "called 'default'");
}

orthic_status chat_format_encode(const chat_format *self, tokenizer_memory *memory,
                                 const byte_buffer *text, byte_buffer *ids, byte_buffer *ends,
                                 orthic_error *error) {
    const text_tokenizer *t = self->tokenizer;
    ids->count = 0;
    if (ends)
        ends->count = 0;
    if (t)
        TRY(ends ? tokenizer_encode_with_ends(t, memory, text->data, text->count, ids, ends, error)
                 : tokenizer_encode(t, memory, text->data, text->count, ids, error));
    for (int64_t i = 0; !t && i < text->count; i++) {
        TRY(buffer_append(ids, &(int32_t){(unsigned char)text->data[i]}, sizeof(int32_t), error));
        if (ends)
            TRY(buffer_append(ends, &(int64_t){i + 1}, sizeof(int64_t), error));
    }
    for (int64_t at = 0; self->vocab_size && at < ids->count; at += sizeof(int32_t)) {
        const int32_t id = *(const int32_t *)(ids->data + at);
        if (id < self->vocab_size)
            continue;
        const added_token *token = t ? tokenizer_added(t, id) : NULL;
        return FAIL(error, ORTHIC_BAD_DATA,
                    "it has token %" PRId32
                    "%s%.100s, which the model lacks: vocab_size is %" PRId64,
                    id, token ? " " : "", token ? token->text : "", self->vocab_size);
    }
    return ORTHIC_OK;
}
