#include "base/random.h"
#include "generate/answers.h"
#include "generate/draw.h"
#include "generate/loaded_model.h"

orthic_status orthic_model_sample(orthic_model *model, const char *prompt,
                                  const orthic_sample_options *options,
                                  orthic_text_function *on_text, void *user, orthic_error *error) {
    TRY(model_check(model, error));
    if (!on_text)
        return FAIL(error, ORTHIC_INVALID, "on_text is NULL");
    orthic_sample_options sampling = orthic_sample_defaults();
    TRY(sample_options_read(options, model->description.config.vocab_size, &sampling, error));
    TRY(model_open_codec(model, error));
    tokenizer_memory memory = {0};
    byte_buffer ids = {0};
    prompt = prompt ? prompt : "";
    orthic_status status =
        codec_read_prompt(&model->codec, &memory, prompt, (int64_t)strlen(prompt), &ids, error);
    tokenizer_memory_free(&memory);
    const token_prompt tokens = {.tokens = (const int32_t *)ids.data,
                                 .length = ids.count / (int64_t)sizeof(int32_t),
                                 .key = random_key(sampling.seed, RANDOM_SAMPLING, 0)};
    if (status == ORTHIC_OK && sampling.tokens > 0)
        status = answers_generate(&(answer_job){.model = decoder_of(model),
                                                .codec = &model->codec,
                                                .prompts = &tokens,
                                                .count = 1,
                                                .sampling = sampling,
                                                .slides = true,
                                                .continues = *prompt != '\0',
                                                .callbacks = &(orthic_callbacks){0},
                                                .on_text = on_text,
                                                .text_user = user},
                                  error);
    free(ids.data);
    return status;
}
