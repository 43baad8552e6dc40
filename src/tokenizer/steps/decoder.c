#include "tokenizer/steps/decoder.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "files/text.h"
#include "tokenizer/characters.h"
#include "tokenizer/steps/step_json.h"

static orthic_status check_byte_level(const json_t *json, void *user, orthic_error *error) {
    (void)user;
    const json_t *type = json_object_get(json, "type");
    return json_is_text(type, "ByteLevel") || json_is_text(type, "Fuse")
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA,
                      "its decoder has %s; only ByteLevel is supported with that pre_tokenizer",
                      json_describe(type).text);
}

static orthic_status read_strip(const json_t *json, decoder_step *step, orthic_error *error) {
    const json_t *start = json_object_get(json, "start"), *stop = json_object_get(json, "stop");
    step->kind = DECODE_STRIP;
    step->start = json_integer_value(start), step->stop = json_integer_value(stop);
    if (!json_is_integer(start) || !json_is_integer(stop) || step->start < 0 || step->stop < 0)
        return FAIL(error, ORTHIC_BAD_DATA, "its decoder's Strip needs a start and a stop");
    return step_read_character(json, "content", &step->content, error);
}

static orthic_status read_kind(const json_t *json, decoder_step *step, orthic_error *error) {
    const json_t *type = json_object_get(json, "type");
    if (json_is_text(type, "Strip"))
        return read_strip(json, step, error);
    if (json_is_text(type, "Replace")) {
        step->kind = DECODE_REPLACE;
        TRY(pattern_read(json_object_get(json, "pattern"), &step->pattern, error));
        return step_read_text(json, "content", &step->content, error);
    }
    if (json_is_text(type, "Metaspace")) {
        prepend_scheme scheme;
        TRY(step_read_scheme(json, &scheme, error));
        step->kind = DECODE_METASPACE, step->drops_first = scheme != PREPEND_NEVER;
        TRY(buffer_append_text(&step->content, " ", error));
        return step_read_character(json, "replacement", &step->pattern.literal, error);
    }
    step->kind = json_is_text(type, "Fuse") ? DECODE_FUSE : DECODE_BYTE_FALLBACK;
    return step->kind == DECODE_FUSE || json_is_text(type, "ByteFallback")
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA,
                      "its decoder has %s; without a ByteLevel pre_tokenizer only Replace, "
                      "Metaspace, ByteFallback, Fuse and Strip are supported",
                      json_describe(type).text);
}

/* Whether a fused text may come to it in pieces. */
static bool works_in_pieces(const decoder_step *step) {
    const byte_buffer *literal = &step->pattern.literal;
    if (step->kind == DECODE_REPLACE)
        return literal->data &&
               first_character(literal->data, literal->count).length == literal->count;
    return step->kind == DECODE_FUSE || (step->kind == DECODE_STRIP && step->stop == 0) ||
           (step->kind == DECODE_METASPACE && !step->drops_first);
}

static orthic_status read_step(const json_t *json, void *user, orthic_error *error) {
    token_decoder *self = user;
    decoder_step *step = &self->steps[self->count++];
    step->is_fused = self->has_fuse;
    TRY(read_kind(json, step, error));
    if (step->kind == DECODE_REPLACE)
        TRY(step_check_growth(&step->pattern, &step->content, &self->growth, error));
    if (step->is_fused ? !works_in_pieces(step)
                       : step->kind == DECODE_BYTE_FALLBACK && self->has_byte_fallback)
        return FAIL(error, ORTHIC_BAD_DATA, "its decoder has %s after %s, which is not supported",
                    json_describe(json).text, step->is_fused ? "Fuse" : "ByteFallback");
    self->has_fuse |= step->kind == DECODE_FUSE;
    self->has_byte_fallback |= step->kind == DECODE_BYTE_FALLBACK;
    return ORTHIC_OK;
}

orthic_status decoder_read(const json_t *json, bool is_byte_level, token_decoder *made,
                           orthic_error *error) {
    *made = (token_decoder){0};
    if (!is_byte_level && json_is_unset(json))
        made->steps[made->count++].kind = DECODE_WITH_SPACES;
    return steps_visit(json, "decoders", is_byte_level ? check_byte_level : read_step, made, error);
}

void decoder_free(token_decoder *self) {
    for (int i = 0; i < self->count; i++) {
        pattern_free(&self->steps[i].pattern);
        free(self->steps[i].content.data);
    }
}

typedef struct {
    const token_decoder *self;
    step_memory *memory;
    decoder_state *state;
    byte_buffer *text;
    orthic_error *error;
} decoding;

static orthic_status push(const decoding *d, int index, text_part token);

/* Hands the run of byte tokens on to the steps from `index`. */
static orthic_status release_bytes(const decoding *d, int index) {
    static const text_part replacement = {.text = "\xef\xbf\xbd", .count = 3};
    const text_part run = {.text = d->state->held.data, .count = d->state->held.count};
    d->state->held.count = 0;
    if (run.count > 0 &&
        (d->state->keeps_bytes || utf8_valid_length(run.text, run.count) == run.count))
        return push(d, index, run);
    for (int64_t i = 0; i < run.count; i++)
        TRY(push(d, index, replacement));
    return ORTHIC_OK;
}

static orthic_status take_bytes(const decoding *d, int index, text_part token) {
    const char *text = token.text;
    if (token.count != 6 || strncmp(text, "<0x", 3) != 0 || !isxdigit((unsigned char)text[3]) ||
        !isxdigit((unsigned char)text[4]) || text[5] != '>') {
        TRY(release_bytes(d, index + 1));
        return push(d, index + 1, token);
    }
    TRY(buffer_append(&d->state->held, &(char){(char)strtol(text + 3, NULL, 16)}, 1, d->error));
    return d->state->keeps_bytes ? release_bytes(d, index + 1) : ORTHIC_OK;
}

static bool has_at(const text_part *token, int64_t at, const byte_buffer *content) {
    return token->count >= content->count &&
           memcmp(token->text + at, content->data, (size_t)content->count) == 0;
}

static text_part strip(const decoder_step *step, bool continues, int64_t *taken, text_part token) {
    const byte_buffer *content = &step->content;
    if (!step->is_fused || continues)
        *taken = step->is_fused ? step->start : 0;
    for (; *taken < step->start && has_at(&token, 0, content); ++*taken)
        token = part_slice(&token, content->count, token.count);
    if (token.count > 0)
        *taken = step->start;
    for (int64_t i = 0; i < step->stop && has_at(&token, token.count - content->count, content);
         i++)
        token.count -= content->count;
    return token;
}

static orthic_status push(const decoding *d, int index, text_part token) {
    if (index == d->self->count)
        return buffer_append(d->text, token.text, token.count, d->error);
    const decoder_step *step = &d->self->steps[index];
    int64_t *taken = &d->state->taken[index];
    if (step->kind == DECODE_BYTE_FALLBACK)
        return take_bytes(d, index, token);
    if (step->kind == DECODE_STRIP)
        return push(d, index + 1, strip(step, d->state->continues, taken, token));
    const bool is_first = (*taken)++ == 0 && !d->state->continues;
    if (step->kind == DECODE_WITH_SPACES && !is_first)
        TRY(buffer_append(d->text, " ", 1, d->error));
    if ((step->kind == DECODE_REPLACE || step->kind == DECODE_METASPACE) && token.count > 0) {
        rewriter *w = &d->memory->of_step[index];
        byte_buffer content = step->content;
        content.count = step->drops_first && is_first ? 0 : content.count;
        rewrite_start(w, &token);
        TRY(rewrite_matches(w, &step->pattern, &d->memory->match, &content, d->error));
        TRY(rewrite_finish(w, &token, d->error));
    }
    return push(d, index + 1, token);
}

orthic_status decoder_push(const token_decoder *self, step_memory *memory, decoder_state *state,
                           const char *spelling, int64_t count, byte_buffer *text,
                           orthic_error *error) {
    const decoding d = {
        .self = self, .memory = memory, .state = state, .text = text, .error = error};
    return push(&d, 0, (text_part){.text = spelling, .count = count});
}

orthic_status decoder_finish(const token_decoder *self, step_memory *memory, decoder_state *state,
                             byte_buffer *text, orthic_error *error) {
    const decoding d = {
        .self = self, .memory = memory, .state = state, .text = text, .error = error};
    for (int i = 0; i < self->count; i++)
        if (self->steps[i].kind == DECODE_BYTE_FALLBACK)
            return release_bytes(&d, i + 1);
    return ORTHIC_OK;
}
