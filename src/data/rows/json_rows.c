#include "data/rows/json_rows.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf" /* also inside a file, where several were joined */
#define HEX_DIGITS "0123456789abcdefABCDEF"

enum { SAMPLED_LINES = 16 };

static const char *after_blanks(const char *at) {
    for (;; at += strlen(BYTE_ORDER_MARK)) {
        at += strspn(at, " \t\r\n");
        if (strncmp(at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) != 0)
            return at;
    }
}

bool json_resembles_rows(const text_source *source) {
    const char *at = after_blanks(source_rest(source));
    if (*at == '[')
        at = after_blanks(at + 1);
    return *at == '{' && *after_blanks(at + 1) == '"';
}

bool json_resembles_values(const text_source *source) {
    const char *at = after_blanks(source_rest(source));
    const bool is_nested = at[0] == '[' && *after_blanks(at + 1) == '[';
    if (*at == '[') {
        const char first = *after_blanks(is_nested ? after_blanks(at + 1) + 1 : at + 1);
        if (first == '"' || (is_nested && isdigit((unsigned char)first)))
            return true;
    }
    int lines = 0, values = 0;
    for (size_t length; lines < SAMPLED_LINES && *at; lines++, at = after_blanks(at + length)) {
        json_t *value = NULL;
        length = strcspn(at, "\n");
        values += strchr("{[\"", *at) && !json_parse_row(at, (int64_t)length, &value, NULL);
        json_decref(value);
    }
    return values >= 2 && 2 * values >= lines;
}

/* Lines are preferred, since a broken one then spoils no other. */
json_reader json_reader_start(const text_source *source) {
    const char *first = after_blanks(source_rest(source)), *last = first + strcspn(first, "\n");
    const bool next_is_row = !*after_blanks(last) || last[1] == '{'; /* or nothing follows */
    while (last > first && (!*last || isspace((unsigned char)*last)))
        last--;
    const bool goes_on = *last == '{' || *last == '[' || *last == ',',
               has_comma_after_row = *last == ',' && last > first && last[-1] == '}';
    return (json_reader){.is_lines =
                             *first != '[' && !has_comma_after_row && (!goes_on || next_is_row)};
}

/* The length of the value at `text`, by its brackets and quotes alone; 0 if it goes on past `count`
 * bytes. */
static int64_t value_length(const char *text, int64_t count) {
    int64_t depth = 0;
    for (int64_t i = 0; i < count; i++) {
        if (text[i] == '"')
            for (i++; i < count && text[i] != '"'; i++)
                i += text[i] == '\\';
        else if (text[i] == '{' || text[i] == '[')
            depth++;
        else if (depth == 1 && (text[i] == '}' || text[i] == ']'))
            return i + 1;
        else if (depth > 1 && (text[i] == '}' || text[i] == ']'))
            depth--;
        else if (depth == 0 && i > 0 && (text[i] == ',' || text[i] == ']' || text[i] == '\n'))
            return i;
    }
    return 0;
}

/* The next row lies at `offset` in the window. Its length is 0 if it is not whole yet. */
static int64_t find_row(json_reader *reader, const text_source *source, int64_t *offset) {
    const char *rest = source_rest(source), *at = after_blanks(rest);
    while (!reader->is_lines && (*at == ',' || *at == (reader->in_array ? ']' : '['))) {
        reader->in_array ^= *at != ',';
        at = after_blanks(at + 1);
    }
    *offset = at - rest;
    return reader->is_lines ? source_line_length(source, *offset)
                            : value_length(at, source_left(source) - *offset);
}

orthic_status json_peek_row(json_reader reader, text_source *source, json_t **row, bool *is_alone,
                            orthic_error *error) {
    *row = NULL, *is_alone = false;
    for (;;) {
        json_reader trial = reader;
        int64_t offset;
        const int64_t length = find_row(&trial, source, &offset);
        const char *text = source_rest(source) + offset;
        const bool has_more = length > 0 && *after_blanks(text + length);
        if (has_more || source->input.has_ended) {
            *is_alone = !has_more && !trial.in_array;
            const orthic_status status = json_parse_row(text, length, row, error);
            return status == ORTHIC_BAD_DATA ? ORTHIC_OK : status;
        }
        TRY(source_fill(source, "a row", error));
    }
}

orthic_status json_take_rows(json_reader *reader, text_source *source, file_piece *piece,
                             orthic_error *error) {
    for (;;) {
        int64_t offset;
        const int64_t length = find_row(reader, source, &offset);
        source_take(source, offset);
        if (length == 0)
            break;
        TRY(piece_add_json(piece, source->line, source_rest(source), length, error));
        source_take(source, length);
    }
    if (source->input.has_ended && (source_left(source) > 0 || reader->in_array))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s, line %" PRId64 ": the JSON %s; the file is cut off, or a quote or a "
                    "bracket is missing",
                    piece->path, source->line,
                    source_left(source) > 0 ? "value that starts here never ends"
                                            : "array is not closed");
    return ORTHIC_OK;
}

/* The code unit of an escape such as \ud83d at `at`, or 0. */
static long escaped_unit(const char *at) {
    char digits[5] = {0};
    if (at[0] != '\\' || at[1] != 'u' || strspn(strncpy(digits, at + 2, 4), HEX_DIGITS) < 4)
        return 0;
    return strtol(digits, NULL, 16);
}

/* The length of the number at `text`, or 0. `is_huge` tells of an integer beyond 64 bits. */
static int64_t number_length(const char *text, bool *is_huge) {
    const int64_t length =
        isdigit((unsigned char)text[*text == '-']) ? (int64_t)strspn(text, "0123456789+-.eE") : 0;
    char *end;
    errno = 0;
    *is_huge = length > 0 && strtoll(text, &end, 10) && errno == ERANGE && end == text + length;
    return length;
}

/* Rewrites what Python's json.dumps writes and JSON lacks. `text` ends with a zero. */
static orthic_status to_standard_json(const char *text, bool is_exact, byte_buffer *out,
                                      orthic_error *error) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    bool in_string = false;
    for (int64_t length; *text; text += length) {
        const long unit = in_string ? escaped_unit(text) : 0;
        const bool is_pair = unit >> 10 == 0x36 && escaped_unit(text + 6) >> 10 == 0x37;
        const char *other = !is_pair && unit >> 11 == 0x1b ? "\\ufffd" : NULL;
        length = is_pair ? 12 : other ? 6 : 1 + (*text == '\\' && text[1]);
        for (int i = 0; !in_string && i < COUNT_OF(words); i++)
            if (strncmp(text, words[i], strlen(words[i])) == 0)
                other = "null", length = (int64_t)strlen(words[i]);
        bool is_quoted = false;
        if (is_exact && !in_string)
            length = max_i64(length, number_length(text, &is_quoted));
        in_string ^= *text == '"';
        TRY(buffer_append(out, "\"", is_quoted, error));
        TRY(buffer_append(out, other ? other : text, other ? (int64_t)strlen(other) : length,
                          error));
        TRY(buffer_append(out, "\"", is_quoted, error));
    }
    return ORTHIC_OK;
}

static orthic_status parse(const char *text, int64_t count, bool is_exact, json_t **row,
                           json_error_t *problem, orthic_error *error) {
    return json_parse("the row", text, count,
                      JSON_ALLOW_NUL | JSON_DECODE_ANY | (is_exact ? 0 : JSON_DECODE_INT_AS_REAL),
                      row, problem, error);
}

static orthic_status parse_as_python(const char *text, int64_t count, bool is_exact, json_t **row,
                                     json_error_t *problem, orthic_error *error) {
    byte_buffer copy = {0}, standard = {0};
    orthic_status status = buffer_append(&copy, text, count, error);
    if (status == ORTHIC_OK)
        status = to_standard_json(copy.data, is_exact, &standard, error);
    if (status == ORTHIC_OK)
        status = parse(standard.data, standard.count, is_exact, row, problem, error);
    free(copy.data);
    free(standard.data);
    return status;
}

static orthic_status parse_row(const char *text, int64_t count, bool is_exact, json_t **row,
                               orthic_error *error) {
    json_error_t problem;
    count -= count > 0 && text[count - 1] == '\n';
    TRY(parse(text, count, is_exact, row, &problem, error));
    if (!*row && count > 0 && !memchr(text, '\0', (size_t)count))
        TRY(parse_as_python(text, count, is_exact, row, &problem, error));
    if (*row)
        return ORTHIC_OK;
    if (utf8_valid_length(text, count) < count)
        return FAIL(error, ORTHIC_BAD_DATA, "it is not UTF-8, as JSON must be (%s)", problem.text);
    return FAIL(error, ORTHIC_BAD_DATA, "broken JSON at byte %d of the row: %s", problem.position,
                problem.text);
}

orthic_status json_parse_row(const char *text, int64_t count, json_t **row, orthic_error *error) {
    return parse_row(text, count, false, row, error);
}

orthic_status json_parse_exactly(const char *text, int64_t count, json_t **row,
                                 orthic_error *error) {
    return parse_row(text, count, true, row, error);
}
