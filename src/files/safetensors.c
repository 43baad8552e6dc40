/* A file is the header's length in 8 bytes, a JSON header, and the tensors' bytes; little-endian.
 */
#include "files/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dtypes/half.h"
#include "files/checksum.h"
#include "files/document.h"
#include "files/files.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read without swapping bytes");

enum { FORMAT_VERSION = 1, MAX_HEADER_BYTES = 100000000, PIECE_ELEMENTS = 1 << 18 };

static const char *code_of(orthic_dtype dtype) {
    return dtype == ORTHIC_BFLOAT16  ? "BF16"
           : dtype == ORTHIC_FLOAT16 ? "F16"
           : dtype == ORTHIC_FLOAT64 ? "F64"
                                     : "F32";
}

static uint64_t name_checksum(const char *name) { return checksum(0, name, (int64_t)strlen(name)); }

/* A file's checksum is the sum of these, so the order of its tensors does not matter. */
static uint64_t tensor_checksum(const char *name, const void *bytes, int64_t count) {
    return checksum(name_checksum(name), bytes, count);
}

static int format_entry(const named_tensor *t, int64_t start, char *text, size_t room) {
    int used = snprintf(text, room, "\"%s\":{\"dtype\":\"%s\",\"shape\":[", t->name,
                        code_of(t->tensor.dtype));
    for (int axis = 0; axis < t->tensor.rank; axis++)
        used += snprintf(text + used, room - (size_t)used, "%s%" PRId64, axis ? "," : "",
                         t->tensor.shape[axis]);
    return used + snprintf(text + used, room - (size_t)used,
                           "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", start,
                           start + tensor_bytes(&t->tensor));
}

/* Without jansson, whose tree would take ten times the text. Returns the length, and only counts if
 * `stream` is NULL. It ends with a checksum of zeros, a quote and two braces. */
static int64_t write_header(FILE *stream, const tensor_source *source) {
    char text[512];
    int64_t length = 0, start = 0;
    for (int64_t i = 0; i <= source->count; i++) {
        const named_tensor *t = i < source->count ? source->describe(source->user, i) : NULL;
        int used = snprintf(text, sizeof text, length ? "," : "{");
        if (t)
            used += format_entry(t, start, text + used, sizeof text - (size_t)used);
        else if (i < source->count)
            continue;
        else
            used += snprintf(text + used, sizeof text - (size_t)used,
                             "\"__metadata__\":{\"format\":\"pt\",\"orthic_format_version\":\"%d\","
                             "\"orthic_checksum\":\"%s\"}}",
                             FORMAT_VERSION, checksum_text(0).text);
        start += t ? tensor_bytes(&t->tensor) : 0, length += used;
        if (stream)
            fputs(text, stream);
    }
    return length;
}

/* Each tensor is fetched once, so the checksum is filled in last. */
static void write_contents(FILE *stream, const void *argument) {
    const tensor_source *source = argument;
    const int64_t used = write_header(NULL, source), length = round_up(used, 8);
    uint64_t sum = 0;
    fwrite(&length, sizeof length, 1, stream);
    write_header(stream, source);
    fprintf(stream, "%*s", (int)(length - used), "");
    for (int64_t i = 0; i < source->count && !ferror(stream); i++) {
        const named_tensor *t = source->describe(source->user, i);
        if (!t)
            continue;
        const void *bytes = source->fetch(source->user, i);
        sum += tensor_checksum(t->name, bytes, tensor_bytes(&t->tensor));
        fwrite(bytes, 1, (size_t)tensor_bytes(&t->tensor), stream);
    }
    const short_text digits = checksum_text(sum);
    const int64_t place = (int64_t)(sizeof length - strlen(digits.text) - strlen("\"}}")) + used;
    if (!ferror(stream) && fseek(stream, place, SEEK_SET) == 0)
        fputs(digits.text, stream);
}

orthic_status safetensors_save_from(const char *path, const tensor_source *source,
                                    orthic_error *error) {
    return file_replace(path, write_contents, source, error);
}

typedef struct {
    const named_tensor *tensors;
    float *spare;
} tensor_array;

static const named_tensor *array_entry(void *array, int64_t index) {
    return &((tensor_array *)array)->tensors[index];
}

static const void *array_bytes(void *user, int64_t index) {
    const tensor_array *array = user;
    const orthic_tensor *tensor = &array->tensors[index].tensor;
    if (tensor_is_dense(tensor))
        return tensor->data;
    tensor_load(tensor, 0, tensor_count(tensor), array->spare);
    return array->spare;
}

orthic_status safetensors_save(const char *path, const named_tensor *tensors, int64_t count,
                               orthic_error *error) {
    int64_t spare_bytes = 1;
    for (const named_tensor *t = tensors; t < tensors + count; t++)
        if (!tensor_is_dense(&t->tensor))
            spare_bytes = max_i64(spare_bytes, tensor_bytes(&t->tensor));
    tensor_array array = {.tensors = tensors, .spare = memory_allocate(spare_bytes)};
    if (!array.spare)
        return OUT_OF_MEMORY(error, spare_bytes, "a copy of a tensor");
    const orthic_status status = safetensors_save_from(
        path,
        &(tensor_source){
            .count = count, .describe = array_entry, .fetch = array_bytes, .user = &array},
        error);
    free(array.spare);
    return status;
}

static orthic_status read_at(const safetensors_file *file, int64_t start, int64_t count, void *to,
                             orthic_error *error) {
    for (int64_t done = 0; done < count;) {
        const ssize_t got = pread(file->file, (char *)to + done,
                                  (size_t)min_i64(count - done, 1 << 30), start + done);
        if (got == 0)
            return FAIL(error, ORTHIC_BAD_DATA, "%s is truncated", file->path);
        if (got < 0 && errno != EINTR)
            return IO_FAILURE(error, "read", file->path);
        done += max_i64(got, 0);
    }
    return ORTHIC_OK;
}

static orthic_status read_header(safetensors_file *file, int64_t length, orthic_error *error) {
    char *text = malloc((size_t)length);
    if (!text)
        return OUT_OF_MEMORY(error, length, "a safetensors header");
    orthic_status status = read_at(file, sizeof length, length, text, error);
    if (status == ORTHIC_OK)
        status = json_parse(file->path, text, length, JSON_REJECT_DUPLICATES, &file->header, NULL,
                            error);
    free(text);
    TRY(status);
    if (!json_is_object(file->header))
        return FAIL(error, ORTHIC_BAD_DATA, "%s is damaged: its header is not JSON", file->path);
    const char *version = safetensors_metadata(file, "orthic_format_version");
    return version_check(file->path, version ? strtoll(version, NULL, 10) : 1, FORMAT_VERSION,
                         error);
}

orthic_status safetensors_open(const char *path, safetensors_file *file, orthic_error *error) {
    *file = (safetensors_file){.path = path, .file = open(path, O_RDONLY | O_CLOEXEC)};
    struct stat info;
    if (file->file < 0 || fstat(file->file, &info) != 0)
        return IO_FAILURE(error, "read", path);
    char start[32];
    int64_t length = 0;
    TRY(check_not_pointer(path, start, pread(file->file, start, sizeof start, 0), error));
    TRY(read_at(file, 0, sizeof length, &length, error));
    if (length < 2 || length > MAX_HEADER_BYTES)
        return FAIL(error, ORTHIC_BAD_DATA, "%s is damaged, or is no safetensors file", path);
    file->data_start = (int64_t)sizeof length + length;
    file->data_bytes = info.st_size - file->data_start;
    return read_header(file, length, error);
}

void safetensors_close(safetensors_file *file) {
    if (file->file >= 0)
        close(file->file);
    json_decref(file->header);
}

const char *safetensors_metadata(const safetensors_file *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, "__metadata__"), key));
}

orthic_status safetensors_find(const safetensors_file *file, const char *name,
                               safetensors_entry *entry, orthic_error *error) {
    const json_t *fields = json_object_get(file->header, name),
                 *shape = json_object_get(fields, "shape"),
                 *offsets = json_object_get(fields, "data_offsets");
    if (!fields)
        return FAIL(error, ORTHIC_BAD_DATA, "%s lacks the tensor %s", file->path, name);
    const json_t *first = json_array_get(offsets, 0), *last = json_array_get(offsets, 1);
    const json_int_t start = json_integer_value(first), end = json_integer_value(last);
    entry->dtype = json_string_value(json_object_get(fields, "dtype"));
    if (!entry->dtype || !json_is_array(shape) || json_array_size(shape) > ORTHIC_MAX_RANK ||
        !json_is_integer(first) || !json_is_integer(last) || start < 0 || end < start)
        return FAIL(error, ORTHIC_BAD_DATA, "%s is damaged: the entry of %s is malformed",
                    file->path, name);
    if (end > file->data_bytes)
        return FAIL(error, ORTHIC_BAD_DATA, "%s is truncated: it ends before %s does", file->path,
                    name);
    entry->start = start, entry->bytes = end - start, entry->rank = (int32_t)json_array_size(shape);
    for (int axis = 0; axis < entry->rank; axis++)
        entry->shape[axis] = json_integer_value(json_array_get(shape, (size_t)axis));
    return ORTHIC_OK;
}

orthic_status safetensors_read(const safetensors_file *file, const safetensors_entry *entry,
                               void *bytes, orthic_error *error) {
    return read_at(file, file->data_start + entry->start, entry->bytes, bytes, error);
}

/* The 16-bit values lie in the second half of the floats' memory. */
static void widen_in_place(float *values, int64_t count, orthic_dtype from) {
    for (int64_t i = 0; i < count; i++) {
        uint16_t half;
        memcpy(&half, (const char *)values + 2 * (count + i), sizeof half);
        values[i] = from == ORTHIC_BFLOAT16 ? bfloat16_to_float(half) : float16_to_float(half);
    }
}

/* Also gives the dtype in the file. */
static orthic_status find_like(const safetensors_file *file, const named_tensor *like,
                               safetensors_entry *entry, orthic_dtype *dtype, orthic_error *error) {
    TRY(safetensors_find(file, like->name, entry, error));
    orthic_tensor stored = like->tensor;
    for (int other = 0; like->tensor.dtype == ORTHIC_FLOAT32 && other <= ORTHIC_FLOAT16; other++)
        if (strcmp(entry->dtype, code_of((orthic_dtype)other)) == 0)
            stored.dtype = (orthic_dtype)other;
    const shape_text found = shape_to_text(entry->rank, entry->shape),
                     needed = shape_to_text(stored.rank, stored.shape);
    if (strcmp(entry->dtype, code_of(stored.dtype)) != 0 || strcmp(found.text, needed.text) != 0)
        return FAIL(error, ORTHIC_BAD_DATA, "%s holds %s as %s %s, but the model needs %s %s",
                    file->path, like->name, entry->dtype, found.text, code_of(stored.dtype),
                    needed.text);
    if (entry->bytes != tensor_bytes(&stored))
        return FAIL(error, ORTHIC_BAD_DATA, "%s is damaged: the size of %s does not fit its shape",
                    file->path, like->name);
    *dtype = stored.dtype;
    return ORTHIC_OK;
}

/* A tensor that is being read from its start to its end. */
typedef struct {
    safetensors_entry entry;
    orthic_dtype stored, wanted;
    checksum_state sum; /* its count is the bytes so far */
} tensor_reader;

static orthic_status begin_tensor(const safetensors_file *file, const named_tensor *like,
                                  tensor_reader *reader, orthic_error *error) {
    *reader = (tensor_reader){.wanted = like->tensor.dtype, .sum = checksum_begin()};
    return find_like(file, like, &reader->entry, &reader->stored, error);
}

static orthic_status read_elements(const safetensors_file *file, tensor_reader *reader,
                                   int64_t count, void *to, orthic_error *error) {
    const int64_t bytes = count * dtype_bytes(reader->stored);
    char *place = (char *)to + count * dtype_bytes(reader->wanted) - bytes;
    TRY(read_at(file, file->data_start + reader->entry.start + reader->sum.count, bytes, place,
                error));
    reader->sum = checksum_add(reader->sum, place, bytes);
    if (reader->stored != reader->wanted)
        widen_in_place(to, count, reader->stored);
    return ORTHIC_OK;
}

static void end_tensor(safetensors_file *file, const char *name, const tensor_reader *reader) {
    file->sum += checksum_end(name_checksum(name), reader->sum);
    json_object_del(file->header, name);
}

static orthic_status load_dense(safetensors_file *file, const named_tensor *to,
                                orthic_error *error) {
    tensor_reader reader;
    TRY(begin_tensor(file, to, &reader, error));
    TRY(read_elements(file, &reader, tensor_count(&to->tensor), to->tensor.data, error));
    end_tensor(file, to->name, &reader);
    return ORTHIC_OK;
}

orthic_status safetensors_take_rows(safetensors_file *file, const named_tensor *like,
                                    row_sink *sink, void *user, orthic_error *error) {
    tensor_reader reader;
    TRY(begin_tensor(file, like, &reader, error));
    const int64_t rows = like->tensor.shape[0], cols = tensor_count(&like->tensor) / rows,
                  each = min_i64(rows, round_up(ceil_div(PIECE_ELEMENTS, cols), CHECKSUM_BLOCK)),
                  bytes = each * cols * (int64_t)sizeof(float);
    float *piece = malloc((size_t)bytes);
    orthic_status status = piece ? ORTHIC_OK : OUT_OF_MEMORY(error, bytes, like->name);
    for (int64_t row = 0; row < rows && status == ORTHIC_OK; row += each) {
        const int64_t count = min_i64(each, rows - row);
        status = read_elements(file, &reader, count * cols, piece, error);
        if (status == ORTHIC_OK)
            sink(user, row, count, piece);
    }
    free(piece);
    end_tensor(file, like->name, &reader);
    return status;
}

orthic_status safetensors_take(safetensors_file *file, const named_tensor *to,
                               orthic_error *error) {
    if (tensor_is_dense(&to->tensor))
        return load_dense(file, to, error);
    named_tensor copy = *to;
    copy.tensor = orthic_dense(memory_allocate(tensor_bytes(&to->tensor)), ORTHIC_FLOAT32,
                               to->tensor.rank, to->tensor.shape);
    if (!copy.tensor.data)
        return OUT_OF_MEMORY(error, tensor_bytes(&to->tensor), to->name);
    const orthic_status status = load_dense(file, &copy, error);
    if (status == ORTHIC_OK)
        tensor_store(&to->tensor, 0, tensor_count(&to->tensor), copy.tensor.data);
    free(copy.tensor.data);
    return status;
}

orthic_status safetensors_finish(const safetensors_file *file, name_test *may_stay,
                                 orthic_error *error) {
    for (void *at = json_object_iter(file->header); at;
         at = json_object_iter_next(file->header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, "__metadata__") != 0 && !(may_stay && may_stay(name)))
            return FAIL(error, ORTHIC_BAD_DATA, "%s holds the tensor %.200s, which the model lacks",
                        file->path, name);
    }
    const char *stored = safetensors_metadata(file, "orthic_checksum");
    if (stored && strcmp(stored, checksum_text(file->sum).text) != 0)
        return FAIL(error, ORTHIC_BAD_DATA, "%s is damaged: its checksum does not match",
                    file->path);
    return ORTHIC_OK;
}
