#include "cli/row_display.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/control_characters.h"

enum { IGNORED_LABEL = -100 };

/* Escapes a control character, so that the reader sees which it is. Returns the bytes consumed. */
static int print_character(const char *text, int64_t count) {
    const character c = first_character(text, count);
    if (!c.is_control)
        fwrite(text, 1, (size_t)c.bytes, stdout);
    else if (c.code == '\n' || c.code == '\t')
        fputs(c.code == '\n' ? "\\n\n" : "\\t", stdout);
    else
        printf(c.bytes == 1 ? "\\x%02" PRIx32 : "\\u%04" PRIx32, c.code);
    return c.bytes;
}

orthic_status row_print_text(conversation row, const text_tokenizer *tokenizer, bool coloured,
                             orthic_error *error) {
    byte_buffer text = {0};
    tokenizer_memory memory = {0};
    decoder_state state = {.continues = true, .keeps_bytes = true};
    orthic_status status = ORTHIC_OK;
    for (int64_t i = 0; status == ORTHIC_OK && i < row.length; i++) {
        status = tokenizer
                     ? tokenizer_decode(tokenizer, &memory, &state, row.tokens[i], &text, error)
                     : buffer_append(&text, &(char){(char)row.tokens[i]}, 1, error);
        if (i + 1 < row.length && row.in_loss[i + 1] == row.in_loss[i])
            continue;
        if (row.in_loss[i])
            printf("%s" LOSS_OPENS, coloured ? "\033[32m" : "");
        for (int64_t at = 0; at < text.count;)
            at += print_character(text.data + at, text.count - at);
        if (row.in_loss[i])
            printf(LOSS_CLOSES "%s", coloured ? "\033[39m" : "");
        if (i + 1 == row.length &&
            (row.in_loss[i] || !text.count || text.data[text.count - 1] != '\n'))
            putchar('\n');
        text.count = 0;
    }
    free(text.data);
    free(state.held.data);
    tokenizer_memory_free(&memory);
    return status;
}

void row_print_json(conversation row) {
    fputs("{\"input_ids\": [", stdout);
    for (int64_t i = 0; i < row.length; i++)
        printf("%s%" PRId32, i ? ", " : "", row.tokens[i]);
    fputs("], \"labels\": [", stdout);
    for (int64_t i = 0; i < row.length; i++)
        printf("%s%" PRId32, i ? ", " : "", row.in_loss[i] ? row.tokens[i] : IGNORED_LABEL);
    puts("]}");
}
