#include "generate/scoring/conversation_loss.h"

#include <stdlib.h>

#include "data/rows/row_forms.h"
#include "data/selection.h"
#include "model/config_check.h"
#include "report/conversation_report.h"
#include "report/events.h"

enum { EVALUATION_BATCH_SIZE = 64 };

static const char *or_empty(const char *text) { return text ? text : ""; }

/* The kind of the first file with rows, or FILE_TEXT. A pipe cannot be looked into, and counts as
 * JSON.
 */
static orthic_status find_kind_of_rows(const conversation_request *request, file_kind *kind,
                                       orthic_error *error) {
    const field_list fields =
        conversation_fields(request->rules.prompt_field, request->rules.completion_field);
    const text_rules rules = {.text_field = "text", .conversation_fields = &fields};
    data_files list;
    *kind = path_is_pipe(request->val_path) ? FILE_JSON : FILE_TEXT;
    const orthic_status status =
        data_files_select(request->val_path, NULL, &rules, FOR_EVALUATION, &list, error);
    FOR_EACH_FILE (file, &list)
        if (*kind == FILE_TEXT && is_read(file->use) && has_rows(file->kind))
            *kind = file->kind;
    data_files_free(&list);
    return status == ORTHIC_NO_MEMORY ? status : ORTHIC_OK;
}

static orthic_status first_row_fits(conversation_request trial, bool *fits, orthic_error *error) {
    conversation_set set = {0};
    tokenizer_files copy = {0}; /* it may receive the default template */
    orthic_status status = tokenizer_files_copy(trial.tokenizer, &copy, error);
    trial.path = trial.val_path, trial.val_path = NULL, trial.tokenizer = &copy;
    if (status == ORTHIC_OK)
        status = conversation_set_preview(&trial, 1, &set, error);
    *fits = status == ORTHIC_OK;
    tokenizer_files_free(&copy);
    conversation_set_close(&set);
    return status == ORTHIC_NO_MEMORY ? status : ORTHIC_OK;
}

/* A model that was trained on conversations reads any rows as conversations. It uses the fields of
 * its training, unless the rows lack those and have a known form. */
static orthic_status read_as_run_did(const orthic_model *model, conversation_request *request,
                                     bool *has_conversations, orthic_error *error) {
    conversation_request as_trained = *request;
    as_trained.rules.prompt_field = model_run_setting(model, "prompt_field");
    as_trained.rules.completion_field = model_run_setting(model, "completion_field");
    file_kind kind;
    TRY(find_kind_of_rows(&as_trained, &kind, error));
    bool takes_fields = has_rows(kind);
    if (*has_conversations && *as_trained.rules.prompt_field)
        TRY(first_row_fits(as_trained, &takes_fields, error));
    if (takes_fields)
        *request = as_trained, *has_conversations = true;
    return ORTHIC_OK;
}

/* Release 0.1 read any CSV as text. */
static orthic_status read_as_release_did(const conversation_request *request,
                                         bool *has_conversations, orthic_error *error) {
    file_kind kind;
    TRY(find_kind_of_rows(request, &kind, error));
    *has_conversations &= kind != FILE_CSV;
    return ORTHIC_OK;
}

orthic_status conversation_request_for(orthic_model *model, const char *data,
                                       const orthic_eval_options *o, stream_options stream,
                                       conversation_request *request, bool *has_conversations,
                                       orthic_error *error) {
    const model_config *config = &model->description.config;
    *request = (conversation_request){
        .val_path = data,
        .stream = stream,
        .rules = {.prompt_field = or_empty(o->prompt_field),
                  .completion_field = or_empty(o->completion_field),
                  .system_prompt = o->system_prompt ? o->system_prompt
                                                    : model_run_setting(model, "system_prompt")},
        .tokenizer = &model->description.tokenizer,
        .vocab_size = config->vocab_size,
        .max_length = o->sequence_length ? o->sequence_length : model_max_positions(config)};
    request->date_seconds = model_template_date(model);
    TRY(conversations_detect(request, has_conversations, error));
    const bool is_open = !o->prompt_field && !o->text_field && !stream.rules.raw_bytes;
    if (is_open && json_is_true(json_object_get(model->run_state, "has_conversations")))
        TRY(read_as_run_did(model, request, has_conversations, error));
    else if (is_open && *has_conversations && model->description.tokenizer.follows_release_0_1)
        TRY(read_as_release_did(request, has_conversations, error));
    if (!*has_conversations && o->system_prompt)
        return refuse_system_prompt(data, error);
    return ORTHIC_OK;
}

static orthic_status evaluate_list(orthic_model *model, evaluation job, double *loss,
                                   int64_t *tokens, orthic_error *error) {
    model_config config = model->description.config;
    const length_profile profile =
        conversations_profile(job.conversations, &(conversation_list){0});
    const pack_limits limits = pack_limits_for(
        profile, EVALUATION_BATCH_SIZE, EVALUATION_BATCH_TOKENS, model_keeps_rows_apart(&config));
    config.sequence_length = profile.longest;
    TRY(model_config_check(&config, error));
    const transformer_request request = request_for_packer(&config, USE_EVALUATION, limits);
    TRY(model_make_transformer(model, &request, &job.net, error));
    arena size = {0};
    packer_lay_out(&size, limits);
    arena memory = {.base = memory_allocate(size.used)};
    conversation_packer packer = packer_lay_out(&memory, limits);
    job.packer = &packer;
    const orthic_status status = memory.base ? evaluate(&job, loss, tokens, error)
                                             : OUT_OF_MEMORY(error, size.used, "a batch");
    free(memory.base);
    transformer_destroy(job.net);
    return status;
}

orthic_status conversations_evaluate(orthic_model *model, const conversation_request *request,
                                     evaluation job, orthic_scores *scores, orthic_error *error) {
    const orthic_callbacks *callbacks = request->stream.callbacks;
    conversation_set set = {0};
    TRY(model_check_reads_text(&model->description, request->val_path, error));
    orthic_status status = conversation_set_open(request, &set, error);
    if (status == ORTHIC_OK) {
        conversations_describe(&set, callbacks);
        job.conversations = &set.held_out;
        status = evaluate_list(model, job, &scores->loss, &scores->tokens, error);
    }
    conversation_set_close(&set);
    TRY(status);
    const char *system_prompt = request->rules.system_prompt;
    if (isfinite(scores->loss))
        notice(callbacks, "%s tokens of the assistant's turns in %s%s",
               count_text(scores->tokens).text, request->val_path,
               *system_prompt && system_prompt == model_run_setting(model, "system_prompt")
                   ? ", with the system_prompt of the training"
                   : "");
    return ORTHIC_OK;
}
