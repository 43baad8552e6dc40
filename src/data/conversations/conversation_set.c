#include "data/conversations/conversation_set.h"

#include "data/conversations/detection.h"
#include "data/conversations/held_out.h"
#include "files/checksum.h"

static data_purpose purpose_of(const conversation_request *request) {
    return !request->path ? FOR_EVALUATION : request->val_path ? FOR_TRAINING_ALONE : FOR_TRAINING;
}

orthic_status conversations_detect(const conversation_request *request, bool *found,
                                   orthic_error *error) {
    const text_rules *rules = &request->stream.rules;
    *found = false;
    TRY(conversation_rules_check(&request->rules, error));
    *found = *request->rules.prompt_field || request->rules.is_required;
    if (*found || rules->names_field || rules->raw_bytes || rules->follows_release_0_1)
        return ORTHIC_OK;
    return data_holds_conversations(request->path ? request->path : request->val_path,
                                    request->own_folder, rules, purpose_of(request), found, error);
}

orthic_status refuse_system_prompt(const char *path, orthic_error *error) {
    return FAIL(error, ORTHIC_INVALID,
                "system_prompt is set, but %s is read as text; name the columns of its "
                "conversations with prompt_field and completion_field",
                path);
}

/* It refers to its own fields, so it must not be moved. */
typedef struct {
    const conversation_request *request;
    conversation_set *set;
    field_list fields;
    stream_options options;
    chat_format format;
    conversation_stream stream;
} opening;

static orthic_status start(opening *o, orthic_error *error) {
    const conversation_request *request = o->request;
    conversation_set *set = o->set;
    *set = (conversation_set){.max_length = request->max_length,
                              .date_seconds = template_date(request->date_seconds)};
    TRY(conversation_rules_check(&request->rules, error));
    o->fields = conversation_fields(request->rules.prompt_field, request->rules.completion_field);
    o->options = request->stream;
    o->options.rules = (text_rules){.text_field = request->stream.rules.text_field,
                                    .skip_bad_rows = request->stream.rules.skip_bad_rows,
                                    .conversation_fields = &o->fields};
    o->stream = (conversation_stream){.options = &o->options,
                                      .rules = &request->rules,
                                      .format = &o->format,
                                      .max_length = request->max_length,
                                      .counts = &set->counts,
                                      .end_of_turn = &set->end_of_turn};
    TRY(chat_format_open(request->tokenizer, NULL, request->vocab_size, set->date_seconds,
                         &o->format, error));
    set->template_file = o->format.file, set->uses_date = o->format.uses_date;
    const added_token *end = o->format.end_of_text;
    if (end)
        snprintf(set->end_of_text.text, sizeof set->end_of_text.text, "%s", end->text);
    return ORTHIC_OK;
}

static orthic_status select_files(const opening *o, const char *path, data_purpose purpose,
                                  data_files *list, orthic_error *error) {
    TRY(data_files_select(path, o->request->own_folder, &o->options.rules, purpose, list, error));
    return list->has_shards ? FAIL(error, ORTHIC_BAD_DATA,
                                   "%s holds token shards, which are no conversations", path)
                            : ORTHIC_OK;
}

static orthic_status read_rows(opening *o, data_files *files, file_use use, conversation_list *list,
                               orthic_error *error) {
    conversation_counts *counts = &o->set->counts;
    const int64_t left_out = counts->left_out;
    o->stream.list = list;
    TRY(conversation_stream_run(&o->stream, files, use, error));
    if (conversation_count(list) > 0 || counts->left_out == left_out)
        return ORTHIC_OK;
    return FAIL(error, ORTHIC_BAD_DATA,
                "every %srow of %s is too long: sequence_length is %" PRId64
                ", and the shortest has %" PRId64 " tokens before its answer; %" PRId64
                " would fit all",
                use == READ_AS_HELD_OUT && o->request->path ? "held-out " : "", files->path,
                o->request->max_length, counts->shortest, counts->longest);
}

static orthic_status check_not_empty(const conversation_list *list, const char *path,
                                     orthic_error *error) {
    return conversation_count(list) > 0
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA, "the data %s is empty: it has no rows", path);
}

static orthic_status read_for_training(opening *o, orthic_error *error) {
    conversation_set *set = o->set;
    TRY(read_rows(o, &set->files, READ_FOR_TRAINING, &set->train, error));
    return check_not_empty(&set->train, set->files.path, error);
}

static orthic_status hold_out(opening *o, orthic_error *error) {
    conversation_set *set = o->set;
    data_files *files = o->request->val_path ? &set->val_files : &set->files;
    const bool has_files = data_files_count(files, READ_AS_HELD_OUT, NULL) > 0;
    if (has_files)
        TRY(read_rows(o, files, READ_AS_HELD_OUT, &set->held_out, error));
    if (o->request->val_path || conversation_count(&set->held_out) > 0)
        return check_not_empty(&set->held_out, files->path, error);
    if (has_files)
        TRY(data_files_remark(files, error, "warning: the validation split of %s is empty",
                              files->path));
    if (conversation_count(&set->train) == 1)
        return FAIL(
            error, ORTHIC_BAD_DATA,
            "%s has only one row to use, and one must be held out; add rows, or set val_data",
            files->path);
    set->is_drawn = true;
    return held_out_draw(&set->train, o->request->seed, &set->held_out, error);
}

static uint64_t hash_list(uint64_t sum, const conversation_list *list) {
    sum = checksum(sum, list->entries.data, list->entries.count);
    sum = checksum(sum, list->tokens.data, list->tokens.count);
    return checksum(sum, list->in_loss.data, list->in_loss.count);
}

static orthic_status read_all(opening *o, orthic_error *error) {
    const conversation_request *request = o->request;
    conversation_set *set = o->set;
    TRY(start(o, error));
    if (request->path)
        TRY(select_files(o, request->path, purpose_of(request), &set->files, error));
    if (request->val_path)
        TRY(select_files(o, request->val_path, FOR_EVALUATION, &set->val_files, error));
    if (request->path)
        TRY(read_for_training(o, error));
    TRY(hold_out(o, error));
    set->fingerprint = hash_list(hash_list(0, &set->train), &set->held_out);
    return ORTHIC_OK;
}

orthic_status conversation_set_open(const conversation_request *request, conversation_set *set,
                                    orthic_error *error) {
    opening o = {.request = request, .set = set};
    const orthic_status status = read_all(&o, error);
    chat_format_close(&o.format);
    return status;
}

orthic_status conversation_set_preview(const conversation_request *request, int64_t rows,
                                       conversation_set *set, orthic_error *error) {
    opening o = {.request = request, .set = set};
    orthic_status status = start(&o, error);
    o.stream.places = &set->places, o.stream.most = rows;
    if (status == ORTHIC_OK)
        status = select_files(&o, request->path, purpose_of(request), &set->files, error);
    if (status == ORTHIC_OK)
        status = read_for_training(&o, error);
    chat_format_close(&o.format);
    return status;
}

void conversation_set_close(conversation_set *set) {
    conversation_list_free(&set->train);
    conversation_list_free(&set->held_out);
    free(set->end_of_turn.data);
    free(set->places.data);
    data_files_free(&set->files);
    data_files_free(&set->val_files);
    *set = (conversation_set){0};
}
