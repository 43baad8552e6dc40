#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "generate/loaded_model.h"
#include "generate/scoring/conversation_loss.h"
#include "model/config_check.h"
#include "report/data_report.h"
#include "report/events.h"

static orthic_status evaluate_corpus(orthic_model *model, const char *path, evaluation job,
                                     int64_t length, orthic_scores *scores, orthic_error *error) {
    model_config config = model->description.config;
    job.end = job.data->count;
    if (job.end < 2)
        return FAIL(error, ORTHIC_BAD_DATA, "the data %s is too short: a loss needs two tokens",
                    path);
    config.sequence_length = min_i64(length ? length : config.sequence_length, job.end - 1);
    TRY(model_config_check(&config, error));
    const int64_t sequences = ceil_div(EVALUATION_BATCH_TOKENS, config.sequence_length);
    const transformer_request request = {.config = &config,
                                         .use = USE_EVALUATION,
                                         .sequences = sequences,
                                         .rows = sequences * config.sequence_length};
    TRY(model_make_transformer(model, &request, &job.net, error));

    arena size = {0};
    batch_lay_out(&size, sequences, config.sequence_length);
    arena memory = {.base = memory_allocate(size.used)};
    job.room = batch_lay_out(&memory, sequences, config.sequence_length);
    const orthic_status status = memory.base ? evaluate(&job, &scores->loss, &scores->tokens, error)
                                             : OUT_OF_MEMORY(error, size.used, "a batch");
    free(memory.base);
    transformer_destroy(job.net);
    TRY(status);
    if (isfinite(scores->loss))
        notice(job.callbacks, "%s tokens of %s, in windows of %" PRId64,
               count_text(scores->tokens).text, path, config.sequence_length);
    return ORTHIC_OK;
}

static orthic_status evaluate_documents(orthic_model *model, const char *data,
                                        const orthic_eval_options *o, stream_options stream,
                                        evaluation job, orthic_scores *scores,
                                        orthic_error *error) {
    corpus tokens;
    tokenizer_files of_shards = {0}, *own = &model->description.tokenizer;
    orthic_status status =
        corpus_open(&(corpus_request){.val_path = data,
                                      .stream = stream,
                                      .tokenizer = has_tokenizer(own) ? own : &of_shards,
                                      .vocab_size = model->description.config.vocab_size},
                    &tokens, error);
    tokenizer_files_free(&of_shards);
    if (status == ORTHIC_OK && is_text(&tokens.val_files))
        status = model_check_reads_text(&model->description, data, error);
    if (status == ORTHIC_OK)
        data_report(stream.callbacks, &tokens.val_files, stream.rules.text_field);
    job.data = &tokens;
    if (status == ORTHIC_OK)
        status = evaluate_corpus(model, data, job, o->sequence_length, scores, error);
    corpus_close(&tokens);
    return status;
}

static orthic_status score(orthic_model *model, const char *data,
                           const orthic_eval_options *options, const orthic_callbacks *callbacks,
                           const int32_t *token_bytes, orthic_scores *scores, orthic_error *error) {
    orthic_eval_options o = orthic_eval_defaults();
    orthic_callbacks calls;
    TRY(options_read(&o, sizeof o, options, "options", error));
    TRY(callbacks_read(callbacks, &calls, error));
    if (!data)
        return FAIL(error, ORTHIC_INVALID, "data is NULL");
    if (o.sequence_length < 0 || o.sequence_length > MAX_SEQUENCE_LENGTH || o.max_tokens < 0)
        return FAIL(error, ORTHIC_INVALID,
                    "sequence_length is %" PRId64 " and max_tokens is %" PRId64
                    "; neither may be negative, and the first is at most %d",
                    o.sequence_length, o.max_tokens, MAX_SEQUENCE_LENGTH);
    const stream_options stream = {
        .rules = {.text_field = o.text_field ? o.text_field : "text",
                  .raw_bytes = o.raw_bytes || model->description.tokens == TOKENS_RAW_BYTES,
                  .names_field = o.text_field != NULL,
                  .skip_bad_rows = o.skip_bad_rows},
        .context = model->context,
        .callbacks = &calls};
    conversation_request request;
    bool has_conversations;
    const evaluation job = {.max_tokens = o.max_tokens ? o.max_tokens : INT64_MAX,
                            .vocab_size = model->description.config.vocab_size,
                            .callbacks = &calls,
                            .ranks = &(rank_group){.count = 1},
                            .token_bytes = token_bytes,
                            .bytes = &scores->bytes};
    TRY(conversation_request_for(model, data, &o, stream, &request, &has_conversations, error));
    TRY(has_conversations ? conversations_evaluate(model, &request, job, scores, error)
                          : evaluate_documents(model, data, &o, stream, job, scores, error));
    if (!isfinite(scores->loss))
        return FAIL(error, ORTHIC_NOT_FINITE,
                    "the loss on %s is not finite: the model's output has a NaN or an infinity",
                    data);
    return ORTHIC_OK;
}

orthic_status orthic_model_evaluate(orthic_model *model, const char *data,
                                    const orthic_eval_options *options,
                                    const orthic_callbacks *callbacks, double *loss,
                                    orthic_error *error) {
    TRY(model_check(model, error));
    if (!loss)
        return FAIL(error, ORTHIC_INVALID, "loss is NULL");
    orthic_scores scores = {.loss = NAN};
    const orthic_status status = score(model, data, options, callbacks, NULL, &scores, error);
    *loss = scores.loss;
    return status;
}

/* Leaves `lengths` NULL if the model has no text for its tokens. */
static orthic_status measure_tokens(orthic_model *model, int32_t **lengths, orthic_error *error) {
    orthic_error problem;
    const orthic_status status = model_open_codec(model, &problem);
    if (status == ORTHIC_NO_MEMORY)
        return FAIL(error, status, "%s", problem.message);
    return status == ORTHIC_OK ? codec_measure_tokens(&model->codec, lengths, error) : ORTHIC_OK;
}

orthic_status orthic_model_score(orthic_model *model, const char *data,
                                 const orthic_eval_options *options,
                                 const orthic_callbacks *callbacks, orthic_scores *scores,
                                 orthic_error *error) {
    TRY(model_check(model, error));
    if (!scores)
        return FAIL(error, ORTHIC_INVALID, "scores is NULL");
    int32_t *token_bytes = NULL;
    *scores = (orthic_scores){0};
    orthic_status status = measure_tokens(model, &token_bytes, error);
    if (status == ORTHIC_OK)
        status = score(model, data, options, callbacks, token_bytes, scores, error);
    free(token_bytes);
    scores->perplexity = exp(scores->loss);
    scores->bits_per_byte = bits_per_byte(scores->loss, scores->tokens, scores->bytes);
    return status;
}
