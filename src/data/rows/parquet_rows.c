#include "data/rows/parquet_rows.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/number_text.h"
#include "base/sizes.h"
#include "base/system.h"
#include "data/rows/parquet_values.h"
#include "data/rows/table_columns.h"

#define DESCRIPTORS "/dev/fd/"

static void end_query(parquet_reader *r) {
    if (!r->statement)
        return;
    r->api.destroy_data_chunk(&r->chunk);
    r->api.destroy_result(&r->result);
    r->api.destroy_prepare(&r->statement);
}

static void end_file(parquet_reader *r) {
    end_query(r);
    if (r->copy)
        fclose(r->copy);
    json_decref(r->columns);
    r->copy = NULL, r->columns = NULL, r->rows = r->bytes = 0;
}

void parquet_reader_free(parquet_reader *r) {
    end_file(r);
    if (r->connection)
        r->api.disconnect(&r->connection);
    if (r->database)
        r->api.close(&r->database);
}

/* DuckDB knows the file only by its descriptor, so its message ends before that. */
static orthic_status refuse(const char *path, const char *cause, orthic_error *error) {
    cause = cause ? cause : "no cause is given";
    const char *name = strstr(cause, DESCRIPTORS);
    const int length = (int)min_i64((int64_t)strcspn(cause, "\n"),
                                    name && name > cause ? name - cause - 1 : INT32_MAX);
    return FAIL(error, strstr(cause, "Out of Memory") ? ORTHIC_NO_MEMORY : ORTHIC_BAD_DATA,
                "cannot read %s as Parquet: %.*s", path, length, cause);
}

static orthic_status start_query(parquet_reader *r, const char *path, const char *query,
                                 orthic_error *error) {
    end_query(r);
    if (r->api.prepare(r->connection, query, &r->statement))
        return refuse(path, r->api.prepare_error(r->statement), error);
    return r->api.execute_prepared_streaming(r->statement, &r->result)
               ? refuse(path, r->api.result_error(&r->result), error)
               : ORTHIC_OK;
}

/* DuckDB fetches nothing, writes nothing, starts no thread and keeps no file in memory. */
static orthic_status connect(parquet_reader *r, const char *path, orthic_error *error) {
    TRY(error_prefix(error, duckdb_load(&r->api, error), "%s: ", path));
    char memory[32], *cause = NULL;
    snprintf(memory, sizeof memory, "%" PRId64 "MiB", max_i64(1, system_memory_available() >> 21));
    const char *const settings[][2] = {{"autoinstall_known_extensions", "false"},
                                       {"autoload_known_extensions", "false"},
                                       {"temp_directory", ""},
                                       {"threads", "1"},
                                       {"enable_external_file_cache", "false"},
                                       {"memory_limit", memory}};
    duckdb_object *config = NULL;
    int failures = r->api.create_config(&config);
    for (int i = 0; !failures && i < COUNT_OF(settings); i++)
        failures = r->api.set_config(config, settings[i][0], settings[i][1]);
    failures = failures || r->api.open_ext(NULL, &r->database, config, &cause) ||
               r->api.connect(r->database, &r->connection);
    const orthic_status status = failures ? refuse(path, cause, error) : ORTHIC_OK;
    r->api.destroy_config(&config);
    r->api.free(cause);
    TRY(status);
    /* Its measure leaves out the strings, so the default would hold 60,000 rows. */
    return start_query(r, path, "SET streaming_buffer_size = '1KB'", error);
}

static orthic_status copy_source(parquet_reader *r, text_source *source, orthic_error *error) {
    const char *folder = getenv("TMPDIR");
    path_text name = path_join(folder && *folder ? folder : "/tmp", "orthic-parquet-XXXXXX");
    const int file = mkostemp(name.text, O_CLOEXEC);
    if (file < 0)
        return IO_FAILURE(error, "write", name.text);
    unlink(name.text);
    if (!(r->copy = fdopen(file, "wb"))) {
        close(file);
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", source->input.path);
    }
    for (byte_buffer *block = &source->raw; block->count > 0;) {
        if (fwrite(block->data, (size_t)block->count, 1, r->copy) != 1 || fflush(r->copy) != 0)
            return IO_FAILURE(error, "write", name.text);
        block->count = 0;
        TRY(input_read(&source->input, PIECE_BYTES, block, error));
    }
    return ORTHIC_OK;
}

/* The file goes by its descriptor: in a name, DuckDB would expand *, ~ and key=value. */
static orthic_status start_scan(parquet_reader *r, const char *path, int file, const char *columns,
                                const char *limit, orthic_error *error) {
    char query[200 + MAX_FIELDS * sizeof(short_text)];
    snprintf(query, sizeof query, "SELECT %s FROM read_parquet('" DESCRIPTORS "%d') %s", columns,
             file, limit);
    return start_query(r, path, query, error);
}

static orthic_status list_columns(parquet_reader *r, const char *path, orthic_error *error) {
    r->columns = json_object();
    for (uint64_t i = 0; i < r->api.column_count(&r->result); i++)
        if (json_object_set_new_nocheck(r->columns, r->api.column_name(&r->result, i),
                                        json_integer((json_int_t)i + 1)))
            return FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", path);
    return ORTHIC_OK;
}

/* Two paths may start in one column, which is read once. */
static orthic_status scan_fields(parquet_reader *r, const char *path, int file,
                                 const field_list *fields, orthic_error *error) {
    char places[MAX_FIELDS * sizeof(short_text)] = "";
    const char *names[MAX_FIELDS];
    for (int i = 0; i < fields->count; i++) {
        bool is_new = (names[i] = column_of_field(r->columns, fields->names[i]));
        for (int j = 0; j < i; j++)
            is_new &= names[j] != names[i];
        if (is_new)
            snprintf(places + strlen(places), sizeof(short_text), "%s#%" JSON_INTEGER_FORMAT,
                     *places ? ", " : "",
                     json_integer_value(json_object_get(r->columns, names[i])));
    }
    return start_scan(r, path, file, places, "", error);
}

orthic_status parquet_start(parquet_reader *r, text_source *source, const field_list *fields,
                            orthic_error *error) {
    const input_stream *input = &source->input;
    struct stat info;
    end_file(r);
    if (!r->connection)
        TRY(connect(r, input->path, error));
    if (fstat(input->file, &info) != 0)
        return IO_FAILURE(error, "read", input->path);
    if (input->compression || !S_ISREG(info.st_mode))
        TRY(copy_source(r, source, error));
    r->file_bytes = r->copy ? input->stored_bytes : info.st_size;
    const int file = r->copy ? fileno(r->copy) : input->file;
    TRY(start_scan(r, input->path, file, "*", "LIMIT 0", error));
    TRY(list_columns(r, input->path, error));
    TRY(table_check_columns(input->path, fields, r->columns, "", error));
    return fields->keeps_all ? start_scan(r, input->path, file, "*", "", error)
                             : scan_fields(r, input->path, file, fields, error);
}

static orthic_status take_row(parquet_reader *r, file_piece *piece, orthic_error *error) {
    int64_t room = MAX_EXPANDED_ROW_BYTES;
    json_t *row = json_object();
    for (uint64_t i = 0; row && i < r->api.column_count(&r->result); i++) {
        json_t *value = parquet_value(&r->api, r->api.data_chunk_get_vector(r->chunk, i),
                                      r->next_in_chunk, &room);
        if (json_object_set_new_nocheck(row, r->api.column_name(&r->result, i), value))
            json_decref(row), row = NULL;
    }
    r->rows++, r->next_in_chunk++;
    if (room < 0)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s, row %" PRId64 ": it has over %s, which is the limit in Parquet",
                    piece->path, r->rows, bytes_text(MAX_EXPANDED_ROW_BYTES).text);
    piece->bytes += MAX_EXPANDED_ROW_BYTES - room;
    return piece_add_object(piece, r->rows, row, error);
}

orthic_status parquet_take_rows(parquet_reader *r, file_piece *piece, orthic_error *error) {
    piece->has_structs = true;
    while (piece->bytes < PIECE_BYTES && !piece->closes) {
        if (r->chunk && r->next_in_chunk < r->api.data_chunk_get_size(r->chunk)) {
            TRY(take_row(r, piece, error));
            continue;
        }
        r->api.destroy_data_chunk(&r->chunk);
        r->chunk = r->api.fetch_chunk(r->result), r->next_in_chunk = 0;
        piece->closes = !r->chunk;
        if (r->api.result_error(&r->result))
            return refuse(piece->path, r->api.result_error(&r->result), error);
    }
    return check_expansion(piece->path, r->file_bytes, r->bytes += piece->bytes, error);
}
