/* From the spellings of tokens to text, one token at a time: the "decoder" of a tokenizer.json. */
#pragma once

#include "tokenizer/steps/text_part.h"

typedef enum {
    DECODE_REPLACE,
    DECODE_METASPACE,
    DECODE_BYTE_FALLBACK,
    DECODE_FUSE,
    DECODE_STRIP,
    DECODE_WITH_SPACES /* between the tokens, where there is no decoder */
} decoder_kind;

typedef struct {
    decoder_kind kind;
    text_pattern pattern;
    byte_buffer content;
    int64_t start, stop; /* the most characters that Strip takes from each end */
    bool drops_first;    /* Metaspace drops the spaces of the first token */
    bool is_fused;       /* it takes all tokens for one */
} decoder_step;

typedef struct {
    decoder_step steps[MAX_STEPS];
    int count;
    double growth; /* as in step_check_growth */
    bool has_fuse, has_byte_fallback;
} token_decoder;

/* Free it after a failure too. A byte-level one has no steps, as its spellings stand for bytes. */
orthic_status decoder_read(const json_t *json, bool is_byte_level, token_decoder *made,
                           orthic_error *error);
void decoder_free(token_decoder *self);

/* One text that is being decoded. Start from one with at most its first two fields set, and free()
 * the data of `held`. */
typedef struct {
    bool continues;   /* text precedes it, so it keeps a space at its start */
    bool keeps_bytes; /* byte tokens give their bytes at once, whether or not those are UTF-8 */
    int64_t taken[MAX_STEPS]; /* by each step: tokens, or the characters that it stripped */
    byte_buffer held;         /* the latest run of byte tokens */
} decoder_state;

/* Both append text. A run of byte tokens waits for its end, since one bad byte turns all of them
 * into U+FFFD. */
orthic_status decoder_push(const token_decoder *self, step_memory *memory, decoder_state *state,
                           const char *spelling, int64_t count, byte_buffer *text,
                           orthic_error *error);
orthic_status decoder_finish(const token_decoder *self, step_memory *memory, decoder_state *state,
                             byte_buffer *text, orthic_error *error);
