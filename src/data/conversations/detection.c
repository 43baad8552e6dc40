#include "data/conversations/detection.h"

#include <string.h>

#include "data/rows/row_forms.h"

enum { MOST_BLANK_BYTES = 4 << 20 }; /* before a file's first row */

/* Prose may have a line that reads like a header, and a column `messages` may count them. */
static bool is_sure_table(const row_reader *reader, const json_t *row) {
    const path_text name = path_uncompressed(reader->source.input.path);
    const form_columns columns = columns_of_form(form_of_row(row));
    const char *cell = json_string_value(json_object_get(row, columns.first));
    if (!columns.second)
        return cell && cell[strspn(cell, " ")] == '[';
    return reader->csv.header_offset == 0 || path_has_extension(name.text, ".csv") ||
           path_has_extension(name.text, ".tsv");
}

/* In CSV, a column `text` is no field until it is named. */
static orthic_status judge_rows(const row_reader *reader, const file_piece *piece, bool *found,
                                orthic_error *error) {
    const bool is_csv = reader->kind == FILE_CSV;
    bool has_text = false;
    for (int64_t i = 0; !has_text && !*found && i < piece_row_count(piece); i++) {
        json_t *row;
        if (piece_parse_row(piece, i, false, &row, error) == ORTHIC_NO_MEMORY)
            return ORTHIC_NO_MEMORY;
        has_text = !is_csv && json_is_object(row) && row_field(row, reader->rules->text_field);
        *found =
            !has_text && form_of_row(row) != FORM_NONE && (!is_csv || is_sure_table(reader, row));
        json_decref(row);
    }
    return ORTHIC_OK;
}

static orthic_status judge_file(const data_files *list, const data_file *file,
                                const text_rules *rules, bool *is_judged, bool *found,
                                orthic_error *error) {
    row_reader reader = {.rules = rules};
    file_piece piece = {0};
    orthic_status status = reader_open(&reader, file->path, !list->is_folder, error);
    for (int64_t blank = 0; status == ORTHIC_OK && piece_row_count(&piece) == 0 && !piece.closes &&
                            blank < MOST_BLANK_BYTES;
         blank += piece.bytes)
        status = reader_next(&reader, &piece, error);
    if (status == ORTHIC_OK)
        status = judge_rows(&reader, &piece, found, error);
    *is_judged = piece_row_count(&piece) > 0;
    piece_free(&piece);
    reader_free(&reader);
    return status;
}

/* A folder of notes may well have a table of prompts among them. */
static bool is_mostly_rows(const data_files *list) {
    int64_t rows = 0, text = 0;
    FOR_EACH_FILE (file, list) {
        rows += is_read(file->use) && has_rows(file->kind) ? file->stored_bytes : 0;
        text += file->use == SKIP_NO_ROWS ? file->stored_bytes : 0;
    }
    return rows > text && !list->has_shards;
}

static orthic_status judge_files(const data_files *list, const text_rules *rules, bool *found,
                                 orthic_error *error) {
    bool is_judged = !is_mostly_rows(list);
    FOR_EACH_FILE (file, list)
        if (!is_judged && is_read(file->use) && has_rows(file->kind))
            TRY(judge_file(list, file, rules, &is_judged, found, error));
    return ORTHIC_OK;
}

orthic_status data_holds_conversations(const char *path, const char *own_folder,
                                       const text_rules *rules, data_purpose purpose, bool *found,
                                       orthic_error *error) {
    *found = false;
    if (!path_exists(path) || path_is_pipe(path))
        return ORTHIC_OK;
    field_list fields = conversation_fields("", "");
    fields.names[fields.count++] = rules->text_field;
    text_rules trial = *rules;
    trial.conversation_fields = &fields;
    data_files list;
    orthic_status status = data_files_select(path, own_folder, &trial, purpose, &list, error);
    if (status == ORTHIC_OK)
        status = judge_files(&list, &trial, found, error);
    data_files_free(&list);
    return status == ORTHIC_NO_MEMORY ? status : ORTHIC_OK;
}
