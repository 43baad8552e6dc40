#include "generate/conversation_loss.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "generate/evaluation.h"
#include "report/conversation_report.h"
#include "report/events.h"

enum { CONVERSATIONS_AT_ONCE = 64, TOKENS_AT_ONCE = 1024 };

static const char *or_empty(const char *text) { return text ? text : ""; }

static const char *key_of_run(const orthic_model *model, const char *key) {
    return or_empty(
        json_string_value(json_object_get(json_object_get(model->run_state, "settings"), key)));
}

/* Whether the first row is a conversation by the run's fields. A pipe cannot be tried. */
static orthic_status try_fields_of_run(const orthic_model *model, conversation_request *request,
                                       bool *fits, orthic_error *error) {
    conversation_request trial = *request;
    conversation_set set = {0};
    struct stat info;
    *fits = false;
    if (!json_is_true(json_object_get(model->run_state, "has_conversations")) ||
        stat(request->val_path, &info) != 0 || !(S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)))
        return ORTHIC_OK;
    trial.rules.prompt_field = key_of_run(model, "prompt_field");
    trial.rules.completion_field = key_of_run(model, "completion_field");
    trial.path = trial.val_path, trial.val_path = NULL;
    tokenizer_files copy = {0}; /* it may receive the default template */
    orthic_error cause;
    trial.tokenizer = &copy;
    orthic_status status = tokenizer_files_copy(request->tokenizer, &copy, &cause);
    if (status == ORTHIC_OK)
        status = conversation_set_preview(&trial, 1, &set, &cause);
    tokenizer_files_free(&copy);
    *fits = status == ORTHIC_OK && conversation_count(&set.train) > 0;
    conversation_set_close(&set);
    if (*fits)
        request->rules = trial.rules;
    return status == ORTHIC_NO_MEMORY ? FAIL(error, status, "%s", cause.message) : ORTHIC_OK;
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
                  .system_prompt =
                      o->system_prompt ? o->system_prompt : key_of_run(model, "system_prompt")},
        .tokenizer = &model->description.tokenizer,
        .vocab_size = config->vocab_size,
        .max_length = o->sequence_length ? o->sequence_length : model_max_positions(config)};
    *has_conversations = false;
    if (!o->prompt_field && !o->completion_field && !o->text_field)
        TRY(try_fields_of_run(model, request, has_conversations, error));
    if (!*has_conversations)
        TRY(conversations_detect(request, has_conversations, error));
    if (!*has_conversations && o->system_prompt)
        return FAIL(error, ORTHIC_INVALID,
                    "system_prompt is set, but %s is read as text; name the columns of its "
                    "conversations with prompt_field and completion_field",
                    data);
    return ORTHIC_OK;
}

static orthic_status evaluate_list(orthic_model *model, evaluation job, double *loss,
                                   int64_t *tokens, orthic_error *error) {
    model_config config = model->description.config;
    const length_profile profile =
        conversations_profile(job.conversations, &(conversation_list){0});
    const pack_limits limits =
        pack_limits_for(profile, CONVERSATIONS_AT_ONCE, TOKENS_AT_ONCE, config.n_expert > 0);
    config.sequence_length = profile.longest;
    TRY(model_config_check(&config, error));
    const transformer_request request = request_for_packer(&config, USE_EVALUATION, limits);
    TRY(model_make_transformer(model, &request, 0, &job.net, error));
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
                                     int64_t max_tokens, double *loss, orthic_error *error) {
    const orthic_callbacks *callbacks = request->stream.callbacks;
    conversation_set set = {0};
    int64_t tokens = 0;
    TRY(model_check_reads_text(&model->description, request->val_path, error));
    orthic_status status = conversation_set_open(request, &set, error);
    if (status == ORTHIC_OK) {
        conversations_describe(&set, callbacks);
        status = evaluate_list(model,
                               (evaluation){.conversations = &set.held_out,
                                            .max_tokens = max_tokens,
                                            .callbacks = callbacks,
                                            .ranks = &(rank_group){.count = 1}},
                               loss, &tokens, error);
    }
    conversation_set_close(&set);
    TRY(status);
    const char *system_prompt = request->rules.system_prompt;
    if (isfinite(*loss))
        notice(callbacks, "%s tokens of the assistant's turns in %s%s", count_text(tokens).text,
               request->val_path,
               *system_prompt && system_prompt == key_of_run(model, "system_prompt")
                   ? ", with the system_prompt of the training"
                   : "");
    return ORTHIC_OK;
}
