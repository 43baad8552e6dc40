#include "data/rows/csv_record.h"

#include <stdlib.h>

void csv_record_free(csv_record *record) {
    csv_free(&record->parser);
    free(record->text.data);
    free(record->ends.data);
}

static void end_cell(void *cell, size_t count, void *record) {
    csv_record *r = record;
    if (++r->cells, count > 0)
        r->used = r->cells;
    if (r->cells <= MAX_COLUMNS && !r->lacks_memory)
        r->lacks_memory = buffer_append(&r->text, cell, (int64_t)count, NULL) ||
                          buffer_append(&r->text, "", 1, NULL) ||
                          buffer_append(&r->ends, &r->text.count, sizeof(int64_t), NULL);
}

static void end_record(int terminator, void *record) {
    (void)terminator;
    ((csv_record *)record)->has_ended = true;
}

static int is_line_feed(unsigned char byte) { return byte == '\n'; }
static int is_space(unsigned char byte) { return byte == ' '; }
static int is_nothing(unsigned char byte) { return (void)byte, false; }

static void start(csv_record *r, csv_dialect dialect, char quote) {
    if (!r->parser.realloc_func)
        csv_init(&r->parser, 0);
    csv_set_opts(&r->parser, 0);
    csv_fini(&r->parser, NULL, NULL, NULL);
    csv_set_blk_size(&r->parser, PIECE_BYTES);
    csv_set_delim(&r->parser, (unsigned char)dialect.delimiter);
    csv_set_quote(&r->parser, (unsigned char)quote);
    csv_set_term_func(&r->parser, is_line_feed);
    csv_set_space_func(&r->parser, dialect.trims_spaces ? is_space : is_nothing);
    r->length = r->cells = r->used = r->text.count = r->ends.count = 0;
    r->has_ended = false;
}

/* Strict inside a quoted cell, where a stray quote would swallow the rows that follow. In a cell
 * without quotes around it, one is just a character, as in 5" disk. False for the former. */
static bool feed(csv_record *r, const char *text, int64_t count) {
    for (int64_t done = 0; done < count; done++) {
        csv_set_opts(&r->parser, CSV_REPALL_NL | CSV_STRICT);
        const size_t left = (size_t)(count - done),
                     parsed = csv_parse(&r->parser, text + done, left, end_cell, end_record, r);
        if (parsed == left)
            break;
        r->lacks_memory |= csv_error(&r->parser) != CSV_EPARSE;
        if (r->lacks_memory || r->parser.quoted)
            return false;
        done += (int64_t)parsed;
        csv_set_opts(&r->parser, CSV_REPALL_NL);
        r->lacks_memory |= csv_parse(&r->parser, text + done, 1, end_cell, end_record, r) != 1;
    }
    return true;
}

static record_state parse(csv_record *r, const text_source *source, int64_t offset, int64_t most) {
    do {
        const char *line = source_rest(source) + offset + r->length;
        const int64_t count = source_line_length(source, offset + r->length);
        if (count == 0)
            return r->length > 0 && source->input.has_ended ? RECORD_MISQUOTED : RECORD_UNFINISHED;
        r->length += count;
        if (!feed(r, line, count) || (line[count - 1] != '\n' && !feed(r, "\n", 1)))
            return RECORD_MISQUOTED;
    } while (!r->has_ended && r->cells <= most);
    return r->has_ended ? RECORD_WHOLE : RECORD_MISQUOTED;
}

orthic_status csv_record_parse(csv_record *r, csv_dialect dialect, const text_source *source,
                               int64_t offset, int64_t most, orthic_error *error) {
    start(r, dialect, '"');
    r->state = parse(r, source, offset, most);
    if (r->state == RECORD_MISQUOTED &&
        dialect.delimiter == '\t') { /* many TSV files quote nothing */
        start(r, dialect, '\0');
        r->state = parse(r, source, offset, most);
    }
    if (r->state == RECORD_MISQUOTED)
        r->length = source_line_length(source, offset);
    return r->lacks_memory
               ? FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", source->input.path)
               : ORTHIC_OK;
}

const char *csv_cell(const csv_record *r, int64_t index, int64_t *count) {
    const int64_t *ends = (const int64_t *)r->ends.data, first = index > 0 ? ends[index - 1] : 0;
    *count = ends[index] - 1 - first;
    return r->text.data + first;
}
