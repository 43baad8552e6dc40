#include "generate/prompts/prompt_set.h"

#include "files/checksum.h"
#include "generate/draw.h"
#include "generate/prompts/row_echo.h"
#include "report/events.h"

enum { MAX_STREAMS = 1024 };

orthic_status prompt_set_open(orthic_model *model, const orthic_generate_options *options,
                              const orthic_callbacks *callbacks, bool needs_answers,
                              prompt_set *set, orthic_error *error) {
    *set =
        (prompt_set){.options = orthic_generate_defaults(), .sampling = orthic_sample_defaults()};
    set->sampling.temperature = 0;
    if (needs_answers)
        set->sampling.tokens = INT32_MAX;
    TRY(model_check(model, error));
    TRY(callbacks_read(callbacks, &set->callbacks, error));
    TRY(options_read(&set->options, sizeof set->options, options, "options", error));
    TRY(sample_options_read(set->options.sampling, model->description.config.vocab_size,
                            &set->sampling, error));
    if (set->sampling.tokens == 0)
        return FAIL(error, ORTHIC_INVALID, "tokens is 0; an answer needs at least 1");
    if (set->options.streams < 0 || set->options.streams > MAX_STREAMS)
        return FAIL(error, ORTHIC_INVALID, "streams is %" PRId64 "; it must be from 0 to %d",
                    set->options.streams, MAX_STREAMS);
    TRY(chat_check_memory(!(set->occurrences = json_object()), error));
    return prompt_encoder_open(model, &set->options, needs_answers, &set->encoder, error);
}

void prompt_set_close(prompt_set *set) {
    prompt_encoder_close(&set->encoder);
    free(set->prompts.data);
    free(set->closings.data);
    free(set->tokens.data);
    free(set->texts.data);
    free(set->text_ends.data);
    json_decref(set->occurrences);
}

/* A prompt's random key depends on its tokens and not on its place in the file. Each further
 * occurrence of the same prompt gets another key. */
static orthic_status find_key(prompt_set *set, uint64_t *key, orthic_error *error) {
    const byte_buffer *tokens = &set->encoder.tokens;
    const uint64_t sum = checksum(0, tokens->data, tokens->count);
    const json_int_t earlier =
        json_integer_value(json_object_get(set->occurrences, checksum_text(sum).text));
    *key = random_bits(random_key(set->sampling.seed, RANDOM_SAMPLING, sum), (uint64_t)earlier);
    return chat_check_memory(set->sampling.temperature > 0 &&
                                 json_object_set_new(set->occurrences, checksum_text(sum).text,
                                                     json_integer(earlier + 1)),
                             error);
}

static int64_t text_start(const prompt_set *set, int64_t index) {
    return index ? ((const int64_t *)set->text_ends.data)[index - 1] : 0;
}

orthic_status prompt_set_add(prompt_set *set, prompt_row row, bool *is_too_long,
                             orthic_error *error) {
    prompt_encoder *e = &set->encoder;
    set->texts.count = text_start(set, set->count); /* a bad row may have left some */
    if (!e->needs_answers && (json_is_object(row.value) || json_is_string(row.value)))
        TRY(echo_row(row.value, row.source, row.source_bytes, &set->texts, error));
    TRY(prompt_encode(e, row.value, row.has_structs, error));
    const int64_t positions = model_max_positions(&e->model->description.config);
    token_prompt prompt = {.length = e->tokens.count / (int64_t)sizeof(int32_t)};
    *is_too_long = prompt.length > positions;
    if (*is_too_long)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the prompt is too long: it has %s tokens, and the model has %s positions",
                    count_text(prompt.length).text, count_text(positions).text);
    if (e->needs_answers) {
        const text_span expected =
            trimmed_text(json_string_value(e->expected), (int64_t)json_string_length(e->expected));
        TRY(buffer_append(&set->texts, expected.start, expected.count, error));
    }
    TRY(find_key(set, &prompt.key, error));
    TRY(buffer_append(&set->text_ends, &set->texts.count, sizeof(int64_t), error));
    TRY(buffer_append(&set->tokens, e->tokens.data, e->tokens.count, error));
    TRY(buffer_append(&set->closings, (const void *)&e->closing, sizeof(void *), error));
    TRY(buffer_append(&set->prompts, &prompt, sizeof prompt, error));
    set->count++, set->empty_count += e->is_empty;
    if (e->typed && !set->typed)
        set->typed = e->typed, set->typed_row = set->count;
    return ORTHIC_OK;
}

text_span prompt_set_text(const prompt_set *set, int64_t index) {
    const int64_t start = text_start(set, index);
    return (text_span){.start = set->texts.data + start,
                       .count = text_start(set, index + 1) - start};
}

answer_job prompt_set_job(prompt_set *set) {
    orthic_model *model = set->encoder.model;
    token_prompt *prompts = (token_prompt *)set->prompts.data;
    for (int64_t i = 0, start = 0; i < set->count; start += prompts[i++].length)
        prompts[i].tokens = (const int32_t *)set->tokens.data + start;
    return (answer_job){.model = decoder_of(model),
                        .codec = &model->codec,
                        .prompts = prompts,
                        .closings = (const turn_closing *const *)set->closings.data,
                        .count = set->count,
                        .streams = set->options.streams,
                        .sampling = set->sampling,
                        .callbacks = &set->callbacks};
}

void prompt_set_warn(const prompt_set *set, int64_t cut) {
    if (set->empty_count > 0)
        notice(&set->callbacks, "warning: the user's message is empty in %s row%s",
               count_text(set->empty_count).text, plural(set->empty_count));
    if (set->typed)
        notice(&set->callbacks, TYPED_SPECIAL_WARNING ", and the model gets that token: %.100s%s%s",
               set->typed->text, set->count > 1 ? "; first in row " : "",
               set->count > 1 ? count_text(set->typed_row).text : "");
    if (cut > 0)
        notice(&set->callbacks, "warning: %s answer%s cut, by tokens or by the model's positions",
               count_text(cut).text, cut == 1 ? " was" : "s were");
}
