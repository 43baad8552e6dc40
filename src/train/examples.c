#include "train/examples.h"

#include "files/text.h"
#include "formats/model_folder.h"
#include "generate/answers.h"
#include "model/initialize.h"

enum {
    EXAMPLES = 3,
    MOST_TOKENS = 40, /* of an answer; SPARE_TOKENS more than the expected one, if that is short */
    SPARE_TOKENS = 6,
    SHOWN_BYTES = 160,
    COMPARED_ROWS = 256,
};

typedef struct {
    char text[2 * SHOWN_BYTES + 8];
} excerpt;

typedef struct {
    trainer *t;
    text_codec codec;
    chat_format format;
    const turn_closing *closings[EXAMPLES];
    int64_t count, tokens;
    token_prompt prompts[EXAMPLES];
    excerpt shown_prompts[EXAMPLES], expected[EXAMPLES], before[EXAMPLES], after[EXAMPLES];
} examples;

/* On one line: the start of a long text, or its end. `text` is UTF-8. */
static excerpt excerpt_of(text_span text, bool keeps_end, bool is_cut) {
    excerpt made = {""};
    const bool is_long = text.count > SHOWN_BYTES;
    if (is_long && keeps_end)
        for (int64_t room = SHOWN_BYTES; text.count > room || (*text.start & 0xc0) == 0x80;)
            text.start++, text.count--;
    text.count = utf8_valid_length(text.start, min_i64(text.count, SHOWN_BYTES));
    char *to = stpcpy(made.text, is_long && keeps_end ? "..." : "");
    for (const char *at = text.start; at < text.start + text.count; at++)
        if (*at == '\n')
            to = stpcpy(to, "\\n");
        else
            *to++ = (char)(*at ? *at : '?');
    stpcpy(to, (is_long && !keeps_end) || is_cut ? "..." : "");
    return made;
}

/* A prompt, or an answer up to what ends its turn. */
static orthic_status spell(examples *e, const int32_t *tokens, int64_t count, bool is_answer,
                           bool is_cut, excerpt *shown, orthic_error *error) {
    const added_token *end_of_text = e->format.end_of_text;
    const char *closing = e->closings[0] ? e->closings[0]->text : end_of_text->text;
    byte_buffer text = {0};
    codec_stream stream = {0};
    orthic_status status = buffer_reserve(&text, 0, error);
    for (int64_t i = 0; status == ORTHIC_OK && i <= count; i++)
        status = codec_append(&e->codec, i < count ? tokens[i] : NO_TOKEN, &stream, &text, error);
    codec_stream_free(&stream);
    if (status == ORTHIC_OK) {
        const char *end = is_answer && *closing ? strstr(text.data, closing) : NULL;
        *shown = excerpt_of(trimmed_text(text.data, end ? end - text.data : text.count), !is_answer,
                            is_cut && !end);
    }
    free(text.data);
    return status;
}

/* The tokens before the first one that is in the loss. */
static token_prompt prompt_of(conversation row) {
    token_prompt prompt = {.tokens = row.tokens};
    while (!row.in_loss[prompt.length])
        prompt.length++;
    return prompt;
}

/* Strips the start and the end that the prompt shares with the other rows, since those come from
 * the template or the system prompt. */
static token_prompt own_part(token_prompt prompt, const conversation_list *others) {
    const int64_t all = conversation_count(others), count = min_i64(all, COMPARED_ROWS);
    int64_t start = prompt.length, end = prompt.length;
    for (int64_t i = 0; i < count; i++) {
        const token_prompt other = prompt_of(conversation_at(others, i * all / count));
        int64_t same = 0;
        while (same < min_i64(end, other.length) &&
               prompt.tokens[prompt.length - 1 - same] == other.tokens[other.length - 1 - same])
            same++;
        end = same,
        start = common_tokens(prompt.tokens, other.tokens, min_i64(start, other.length));
    }
    if (start + end < prompt.length)
        prompt.tokens += start, prompt.length -= start + end;
    return prompt;
}

static orthic_status choose_prompts(examples *e, orthic_error *error) {
    const conversation_list *list = &e->t->conversations.held_out;
    e->count = min_i64(EXAMPLES, conversation_count(list));
    for (int64_t i = 0; i < e->count; i++) {
        const conversation row = conversation_at(list, i * conversation_count(list) / e->count);
        const token_prompt prompt = e->prompts[i] = prompt_of(row),
                           own = own_part(prompt, &e->t->conversations.train);
        int64_t length = 0;
        while (prompt.length + length < row.length && row.in_loss[prompt.length + length])
            length++;
        e->tokens = max_i64(e->tokens, min_i64(MOST_TOKENS, length + SPARE_TOKENS));
        TRY(spell(e, own.tokens, own.length, false, false, &e->shown_prompts[i], error));
        const bool is_cut = prompt.length + length > e->t->conversations.max_length;
        TRY(spell(e, row.tokens + prompt.length, length, true, is_cut, &e->expected[i], error));
    }
    return ORTHIC_OK;
}

static orthic_status keep_answer(void *user, orthic_answer answer, orthic_error *error) {
    (void)error;
    excerpt *answers = user;
    answers[answer.index] =
        excerpt_of(trimmed_text(answer.text, (int64_t)answer.bytes), false, answer.is_cut);
    return ORTHIC_OK;
}

/* Uses the weights as training holds them: the adapters are not merged, and the base is rounded. */
static orthic_status answer_prompts(examples *e, excerpt *answers, orthic_error *error) {
    trainer *t = e->t;
    const byte_buffer *ends = &t->conversations.end_of_turn;
    model_config config = t->model.config;
    config.precision = PRECISION_FP32;
    kv_cache cache = kv_cache_for(&config, ORTHIC_FLOAT32);
    orthic_callbacks stop_only = t->callbacks;
    stop_only.on_event = NULL;
    packed_weights_require(&t->parameters);
    const orthic_status status = answers_generate(
        &(answer_job){.model = {.context = t->context,
                                .config = &config,
                                .parameters = &t->parameters,
                                .cache = &cache},
                      .codec = &e->codec,
                      .prompts = e->prompts,
                      .closings = e->closings,
                      .count = e->count,
                      .sampling = {.tokens = e->tokens,
                                   .stop_ids = (const int32_t *)ends->data,
                                   .stop_id_count = ends->count / (int64_t)sizeof(int32_t)},
                      .callbacks = &stop_only,
                      .on_answer = keep_answer,
                      .answer_user = answers},
        error);
    kv_cache_free(&cache);
    return status;
}

static orthic_status restore_first_weights(trainer *t, orthic_error *error) {
    const run_settings *s = &t->state.settings;
    path_text folder;
    TRY(model_folder_find(s->init.text, &folder, error));
    adapters_initialize(t->context, &t->parameters, (uint64_t)s->seed);
    if (t->model.config.lora.rank == 0 || is_adapter_folder(folder.text)) {
        model_description first = {0};
        orthic_status status = model_read_description(folder.text, s->base.text, &first, error);
        first.config = t->model.config;
        if (status == ORTHIC_OK)
            status = model_read_weights(t->context, folder.text, &first, &t->parameters, error);
        model_description_free(&first);
        TRY(status);
    }
    packed_weights_update(t->context, &t->parameters, t->packing);
    return ORTHIC_OK;
}

static orthic_status show(examples *e, orthic_error *error) {
    trainer *t = e->t;
    TRY(codec_open(&t->model, &e->codec, error));
    TRY(chat_format_open(&t->model.tokenizer, codec_tokenizer(&e->codec),
                         t->model.config.vocab_size, t->conversations.date_seconds, &e->format,
                         error));
    for (int i = 0; i < EXAMPLES; i++)
        e->closings[i] = chat_format_closing(&e->format, &e->format.plain);
    TRY(choose_prompts(e, error));
    TRY(answer_prompts(e, e->after, error));
    /* A run that resumes may have lost its `init`. */
    const bool has_before =
        *t->state.settings.init.text && restore_first_weights(t, error) == ORTHIC_OK;
    if (has_before)
        TRY(answer_prompts(e, e->before, error));
    notice(&t->callbacks, "held-out prompts, and their answers %s training:",
           has_before ? "before and after" : "after");
    for (int64_t i = 0; i < e->count; i++) {
        notice(&t->callbacks, "  prompt:     %s", e->shown_prompts[i].text);
        notice(&t->callbacks, "    expected: %s", e->expected[i].text);
        if (has_before)
            notice(&t->callbacks, "    before:   %s", e->before[i].text);
        notice(&t->callbacks, "    after:    %s", e->after[i].text);
    }
    return ORTHIC_OK;
}

void trainer_show_examples(trainer *t) {
    if (!t->callbacks.on_event)
        return;
    transformer_destroy(t->net);
    t->net = NULL;
    memory_trim();
    examples e = {.t = t};
    orthic_error error;
    const orthic_status status = show(&e, &error);
    if (status != ORTHIC_OK && status != ORTHIC_INTERRUPTED)
        notice(&t->callbacks, "no examples are shown: %s", error.message);
    chat_format_close(&e.format);
    codec_close(&e.codec);
}
