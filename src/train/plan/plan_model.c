#include "train/plan/plan_model.h"

#include <inttypes.h>

#include "formats/model_folder.h"
#include "formats/stop_ids.h"
#include "model/config_check.h"
#include "settings/model_settings.h"
#include "train/option_warnings.h"
#include "train/plan/plan_adapters.h"
#include "train/plan/plan_conversations.h"

/* The lr of the configuration chat suits adapters on a model up to TUNED_WIDTH wide. A wider model
 * gets less, and training every weight gets WHOLE_MODEL_LR. */
#define WHOLE_MODEL_LR 1e-4
#define TUNED_WIDTH 768.0

enum { LEAST_NGRAM_ROWS = 1 << 12, TOKENS_PER_NGRAM_ROW = 4 };

static orthic_status check_against_init(const trainer *t, const model_config *asked,
                                        orthic_error *error) {
    const run_settings *s = &t->state.settings;
    run_settings own = *s;
    settings_take_model(&own, &t->model.config);
    const bool has_other_sizes = !model_has_same_tensors(asked, &t->model.config),
               has_other_options = model_options_checksum(asked) != t->model.base.options;
    if (!has_other_sizes) /* these may differ under an adapter */
        own.max_positions = s->max_positions, own.balance_loss_weight = s->balance_loss_weight;
    const option *changed = settings_first_change(&own, s, has_other_sizes);
    if (!changed || !(has_other_sizes || (has_other_options && s->lora_rank > 0)))
        return ORTHIC_OK;
    return FAIL(error, ORTHIC_INVALID, "%s is %s, but the model in %s has %s; %s", changed->name,
                option_format(changed, s).text, t->init.text, option_format(changed, &own).text,
                has_other_sizes
                    ? "with init, leave the sizes out"
                    : "an adapter cannot hold that, so leave the key out, or set lora_rank to 0");
}

orthic_status plan_fine_tuning(trainer *t, const orthic_settings *given, orthic_error *error) {
    run_settings *s = &t->state.settings, base;
    TRY(model_folder_find(s->init.text, &t->init, error));
    TRY(model_read_description(t->init.text, s->base.text, &t->model, error));
    const model_config *model = &t->model.config;
    t->model.base.options = model_options_checksum(model);
    TRY(settings_for_fine_tuning(t->state.has_conversations, &base, error));
    settings_take_model(&base, model);
    adapter_defaults(t, &base);
    base.sequence_length =
        min_i64(base.sequence_length,
                t->state.has_conversations ? model_max_positions(model) : model->sequence_length);
    if (t->state.has_conversations)
        base.lr = settings_give(given, "lora_rank") && s->lora_rank == 0
                      ? WHOLE_MODEL_LR
                      : base.lr * fmin(1, TUNED_WIDTH / (double)model->model_dim);
    base.raw_bytes = t->model.tokens == TOKENS_RAW_BYTES;
    TRY(settings_resolve(given, &base, s, error));
    TRY(config_effects_find(given, &base, &t->config_effects, error));
    /* As in a config.json, YaRN stretches the length that the model was trained on. */
    if (s->rope_type == ROPE_YARN &&
        (model->rope.factor == 0 || model->rope.scaling == ROPE_LINEAR) &&
        !settings_give(given, "rope_original_length"))
        s->rope_original_length = model_max_positions(model);
    const model_config asked = settings_model(s);
    TRY(model_config_check(&asked, error));
    return check_against_init(t, &asked, error);
}

/* A run keeps the tokenizer that it began with, so the file may be gone when it resumes. */
static orthic_status read_tokenizer(trainer *t, bool has_past, orthic_error *error) {
    const char *path = t->state.settings.tokenizer.text;
    tokenizer_files *own = &t->model.tokenizer, given = {0};
    if (!*path || (t->folder.has_run && has_tokenizer(own) && !path_exists(path)))
        return ORTHIC_OK;
    if (has_past && t->model.tokens < TOKENS_IDS)
        return FAIL(error, ORTHIC_INVALID, "tokenizer is set, but the model's tokens are bytes");
    if (!has_tokenizer(own))
        return tokenizer_files_read(path, own, error);
    orthic_status status = tokenizer_files_read(path, &given, error);
    if (status == ORTHIC_OK)
        status = error_suffix(error, tokenizer_files_check_same(own, &given, error),
                              "; the model has the first, so leave tokenizer out");
    tokenizer_files_free(&given);
    return status;
}

static json_t *id_or_null(int32_t id) { return id == NO_TOKEN ? json_null() : json_integer(id); }

/* Fits a tokenizer that is new to the model: the vocabulary, and what transformers needs. */
static orthic_status adopt_tokenizer(trainer *t, const text_tokenizer *opened,
                                     orthic_error *error) {
    run_settings *s = &t->state.settings;
    model_description *model = &t->model;
    if (s->vocab_size == 0)
        s->vocab_size = opened->size;
    if (s->vocab_size < opened->size)
        return FAIL(error, ORTHIC_INVALID,
                    "vocab_size is %" PRId64 ", but the tokenizer %s has %" PRId32 " tokens%s",
                    s->vocab_size, model->tokenizer.path.text, opened->size,
                    t->init.text[0] ? "" : "; set it to 0, which follows the tokenizer");
    if (!model->inherited)
        model->inherited = json_object();
    const int32_t first =
        opened->start_of_text != NO_TOKEN ? opened->start_of_text : opened->end_of_text;
    if (json_object_set_new(model->inherited, "bos_token_id", id_or_null(first)) ||
        json_object_set_new(model->inherited, "eos_token_id", id_or_null(opened->end_of_text)))
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the tokenizer");
    const added_token *end = tokenizer_added(opened, opened->end_of_text);
    return tokenizer_files_detach(&model->tokenizer, end ? end->text : NULL, error);
}

static orthic_status check_enough(const run_settings *s, const corpus *data, orthic_error *error) {
    if (data->train_count > s->sequence_length && data->count - data->train_count >= 2)
        return ORTHIC_OK;
    return FAIL(error, ORTHIC_BAD_DATA,
                "the data %s is too short: it has %s tokens to train on and %s held out, and "
                "sequence_length %" PRId64 " needs %s and 2",
                s->data.text, count_text(data->train_count).text,
                count_text(data->count - data->train_count).text, s->sequence_length,
                count_text(s->sequence_length + 1).text);
}

/* Shards and chat templates may end a text with another token than the model's tokenizer does. */
static orthic_status stop_at(trainer *t, const byte_buffer *ends, orthic_error *error) {
    model_description *model = &t->model;
    for (int64_t i = 0; i < ends->count / (int64_t)sizeof(int32_t); i++) {
        const int32_t id = ((const int32_t *)ends->data)[i];
        if (id < t->state.settings.vocab_size)
            TRY(stop_ids_add(model->inherited, &model->tokenizer.texts[FILE_OF_GENERATION], id,
                             error));
    }
    return ORTHIC_OK;
}

static orthic_status open_data(trainer *t, orthic_error *error) {
    const run_settings *s = &t->state.settings;
    const text_rules rules = trainer_text_rules(t);
    t->model.tokenizer.follows_release_0_1 = rules.follows_release_0_1;
    TRY(corpus_open(
        &(corpus_request){
            .path = s->data.text,
            .val_path = s->val_data.text[0] ? s->val_data.text : NULL,
            .own_folder = s->out.text,
            .stream = {.rules = rules, .context = t->context, .callbacks = &t->callbacks},
            .tokenizer = &t->model.tokenizer,
            .vocab_size = t->init.text[0] ? s->vocab_size : 0},
        &t->data, error));
    t->state.data_fingerprint = t->data.fingerprint;
    TRY(stop_at(t, &t->data.shard_ends, error));
    if (t->init.text[0] && is_text(&t->data.files))
        TRY(error_suffix(error, model_check_reads_text(&t->model, s->data.text, error),
                         "; set tokenizer"));
    return check_enough(s, &t->data, error);
}

orthic_status plan_model_and_data(trainer *t, const orthic_settings *given, orthic_error *error) {
    run_settings *s = &t->state.settings;
    model_description *model = &t->model;
    const bool has_past = model->config.vocab_size > 0,
               had_tokenizer = has_tokenizer(&model->tokenizer);
    if (family_at(s->arch)->has_learned_positions && s->max_positions == 0)
        s->max_positions = s->sequence_length;
    model->config = settings_model(s);
    model->config.vocab_size = s->vocab_size ? s->vocab_size : BYTE_VOCAB;
    TRY(model_config_check(&model->config, error));
    note_unused_model_keys(given, s);
    TRY(plan_adapters(t, given, error));
    TRY(optimizer_check(s, t->ranks.count, error));
    TRY(read_tokenizer(t, has_past, error));
    if (s->data.text[0])
        TRY(t->state.has_conversations ? plan_conversations(t, error) : open_data(t, error));
    if (has_tokenizer(&model->tokenizer) && !had_tokenizer) {
        text_tokenizer opened;
        orthic_status status = tokenizer_open(&model->tokenizer, &opened, error);
        if (status == ORTHIC_OK)
            status = adopt_tokenizer(t, &opened, error);
        tokenizer_close(&opened);
        TRY(status);
    }
    if (s->vocab_size == 0)
        s->vocab_size = t->state.has_conversations ? BYTE_VOCAB : t->data.vocab_size;
    TRY(stop_at(t, &t->conversations.end_of_turn, error));
    model->config.vocab_size = s->vocab_size ? s->vocab_size : BYTE_VOCAB;
    model->tokens = has_tokenizer(&model->tokenizer)                          ? TOKENS_TOKENIZER
                    : !t->state.has_conversations && !is_text(&t->data.files) ? TOKENS_IDS
                    : s->raw_bytes                                            ? TOKENS_RAW_BYTES
                                                                              : TOKENS_TEXT_BYTES;
    return corpus_check_vocabulary(&t->data, s->vocab_size, error);
}

int64_t ngram_rows_for_length(const trainer *t) {
    const run_settings *s = &t->state.settings;
    const int64_t drawn = size_mul(s->num_iterations * s->batch_size, s->sequence_length),
                  distinct = t->state.has_conversations ? t->conversations.train.in_loss.count
                                                        : t->data.train_count,
                  tokens = distinct > 0 ? min_i64(drawn, distinct) : drawn;
    int64_t rows = LEAST_NGRAM_ROWS;
    while (rows < DEFAULT_NGRAM_ROWS && rows * TOKENS_PER_NGRAM_ROW < tokens)
        rows *= 2;
    return rows;
}

void plan_ngram_rows(trainer *t) {
    run_settings *s = &t->state.settings;
    if (s->ngram_order > 0 && s->ngram_rows == 0 && !s->init.text[0] && !s->from.text[0])
        t->model.config.ngram_rows = s->ngram_rows =
            t->folder.has_run ? t->folder.newest.settings.ngram_rows : ngram_rows_for_length(t);
}
