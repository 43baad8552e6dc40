/* The scheduler and the cache, on a random model. */
#include <string.h>

#include "generate/decoding.h"
#include "model/inference_weights.h"
#include "support/models.h"

enum { PROMPTS = 9, POSITIONS = 330, MOST_TOKENS = 12, SHARED = 150 };

typedef struct {
    int32_t tokens[PROMPTS][MOST_TOKENS];
    int64_t counts[PROMPTS], cached[PROMPTS];
} outcome;

/* Some answers end early, so that streams are replaced at different steps. */
static orthic_status note_token(void *user, token_event event, bool *ends, orthic_error *unused) {
    outcome *o = user;
    (void)unused;
    o->tokens[event.prompt][o->counts[event.prompt]++] = event.token;
    o->cached[event.prompt] = event.cached_tokens, *ends = event.token % 7 == 0;
    return ORTHIC_OK;
}

static orthic_status go_on(void *user, orthic_error *unused) {
    return (void)user, (void)unused, ORTHIC_OK;
}

static outcome run(decoder model, const token_prompt *prompts, int64_t count, int64_t streams) {
    outcome o = {0};
    assert_ok(decode(model,
                     &(decoding_job){.prompts = prompts,
                                     .count = count,
                                     .streams = streams,
                                     .vocab_size = VOCAB,
                                     .sampling = &(orthic_sample_options){.tokens = MOST_TOKENS,
                                                                          .temperature = 1,
                                                                          .repetition_penalty = 2},
                                     .on_token = note_token,
                                     .on_step = go_on,
                                     .user = &o},
                     &error));
    return o;
}

/* All but number 4 start with the same SHARED tokens, as far as they go. 2 and 3 are equal. */
static void make_prompts(token_prompt *prompts) {
    static const int64_t lengths[PROMPTS] = {320, 160, 200, 200, 40, 128, 70, POSITIONS, 151};
    for (int i = 0; i < PROMPTS; i++) {
        int32_t *tokens = guarded_bytes(lengths[i] * (int64_t)sizeof *tokens);
        for (int32_t at = 0; at < lengths[i]; at++)
            tokens[at] = (at * at + (at >= SHARED || i == 4 ? 1 + i - (i == 3) : 0)) % VOCAB;
        prompts[i] = (token_prompt){.tokens = tokens, .length = lengths[i], .key = (uint64_t)i};
    }
}

static void assert_answers_are_independent(model_config config) {
    config.n_layer = 2, config.sequence_length = POSITIONS;
    parameter_table table = table_of(&config, NULL, NULL);
    for (model_parameter *p = table.items; p < table.items + table.count; p++)
        if (p == table.ngrams || is_conv_module(p->parts[0].module)) /* these start as zeros */
            memcpy(p->data, random_floats(parameter_size(p)), (size_t)parameter_bytes(p));
    assert_ok(inference_weights_pack(context, &table, PRECISION_INT8, &error));
    kv_cache cache = kv_cache_for(&config, ORTHIC_FLOAT16);
    decoder model = {.context = single, .config = &config, .parameters = &table, .cache = &cache};
    token_prompt prompts[PROMPTS];
    make_prompts(prompts);
    outcome alone = {0};
    for (int i = 0; i < PROMPTS; i++) {
        const outcome own = run(model, prompts + i, 1, 1);
        memcpy(alone.tokens[i], own.tokens[0], sizeof own.tokens[0]);
        alone.counts[i] = own.counts[0];
        assert_int_equal(own.cached[0], 0);
        kv_cache_free(&cache);
    }
    assert_int_equal(alone.counts[7], 1); /* it fills the positions */
    model.context = context;
    for (int64_t streams = 1; streams <= PROMPTS; streams *= 3) {
        const outcome together = run(model, prompts, PROMPTS, streams);
        assert_memory_equal(together.tokens, alone.tokens, sizeof alone.tokens);
        assert_memory_equal(together.counts, alone.counts, sizeof alone.counts);
        if (streams == PROMPTS)
            assert_memory_equal(together.cached,
                                ((int64_t[]){0, SHARED, SHARED, 199, 0, 127, 69, SHARED, SHARED}),
                                sizeof together.cached);
        assert_int_equal(cache.count, 1);
        kv_cache_free(&cache);
    }
    parameter_table_destroy(&table);
}

TEST(an_answer_depends_on_its_prompt_alone_and_a_shared_prefix_is_computed_once) {
    assert_answers_are_independent(config_variant(2));
}

TEST(a_shared_prefix_brings_what_ngrams_and_convolutions_need_of_it) {
    model_config config = small_config(&orthic_family, 2);
    config.ngram_order = 5, config.ngram_rows = 300, config.conv_kernel_size = 4;
    assert_answers_are_independent(config);
}

TEST(whole_pages_are_shared_and_a_page_that_will_be_written_is_copied) {
    const model_config config = config_variant(2);
    const token_batch batch = packed_batch((int64_t[]){2 * (int64_t)PAGE_TOKENS, 0}, 2);
    kv_cache cache = kv_cache_for(&config, ORTHIC_FLOAT16);
    assert_ok(kv_cache_resize(&cache, 2, &error));
    assert_ok(kv_cache_reserve(&cache, &batch, &error));
    kv_cache_extend(&cache, &batch);
    void *first = memset(cache.sequences[0].pages[0], 7, (size_t)cache.page_bytes);
    assert_ok(kv_cache_take_prefix(&cache, 1, 0, PAGE_TOKENS + 1, &error));
    assert_true(cache.sequences[1].pages[0] == first);
    assert_true(cache.sequences[1].pages[1] != cache.sequences[0].pages[1]);
    assert_ok(kv_cache_take_prefix(&cache, 0, 0, 3, &error));
    assert_true(cache.sequences[0].pages[0] != first && cache.sequences[1].pages[0] == first);
    assert_memory_equal(cache.sequences[0].pages[0], first, (size_t)cache.page_bytes);
    assert_int_equal(kv_cache_common_prefix(&cache, 0, batch.inputs, 100), 3);
    assert_int_equal(kv_cache_common_prefix(&cache, 1, batch.inputs, 100), PAGE_TOKENS + 1);
    kv_cache_free(&cache);
}
