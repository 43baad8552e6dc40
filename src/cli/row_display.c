#include "cli/row_display.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "files/text.h"

enum { IGNORED_LABEL = -100 };

/* Unicode's second set of them, and those that turn the direction of a line. */
static bool is_control(uint32_t code) {
    return (code >= 0x80 && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Returns the bytes that it took. */
static int64_t print_character(const char *text, int64_t count) {
    const unsigned char first = (unsigned char)*text;
    const int64_t length = first < 0x80 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    if (first < ' ' || first == 0x7f || utf8_valid_length(text, min_i64(count, length)) < length) {
        if (first == '\n' || first == '\t')
            fputs(first == '\n' ? "\\n\n" : "\\t", stdout);
        else
            printf("\\x%02x", first);
        return 1;
    }
    uint32_t code = length == 1 ? first : first & 0x7fu >> length;
    for (int64_t i = 1; i < length; i++)
        code = code << 6 | ((unsigned char)text[i] & 0x3f);
    if (is_control(code))
        printf("\\u%04" PRIx32, code);
    else
        fwrite(text, 1, (size_t)length, stdout);
    return length;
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
