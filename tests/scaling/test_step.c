/* A model of many cores, which tests how the product divides its work. Nothing here is timed.
 * The lines of the output that start with | are the table of docs/benchmarks.md. */
#include <stdio.h>

#include "matmul/matmul.h"
#include "model/families/family.h"
#include "scaling/modelled_step.h"
#include "support/arrays.h"

enum { THREAD_COUNTS = 3, THREADS_PER_DOMAIN = 8 };
static const int thread_counts[THREAD_COUNTS] = {8, 32, 96};

static step_cost step_on(int threads, const model_config *config, int64_t sequences) {
    orthic_context *on = modelled_context(threads, THREADS_PER_DOMAIN);
    const step_cost cost = modelled_step(on, config, sequences);
    orthic_context_destroy(on);
    return cost;
}

static const part_cost *part_at(const step_cost *cost, int part) {
    return part < PARTS ? &cost->parts[part] : &cost->whole;
}

static double efficiency(const step_cost *one, const step_cost *many, int threads, int part) {
    return part_at(one, part)->seconds / part_at(many, part)->seconds / threads;
}

static void print_rows(const char *shape, const step_cost *one, const step_cost *many) {
    static const char *const names[PARTS + 1] = {
        [PART_LINEAR] = "Linear layers", [PART_ATTENTION] = "Attention",
        [PART_HEAD] = "Head and loss",   [PART_ROWS] = "Norms, rotary, embedding",
        [PART_OPTIMIZER] = "Optimizer",  [PARTS] = "The step"};
    for (int part = 0; part <= PARTS; part++) {
        printf("| %s | %s | %.0f%% |", part == 0 ? shape : "", names[part],
               100 * part_at(one, part)->seconds / one->whole.seconds);
        for (int i = 0; i < THREAD_COUNTS; i++)
            printf(" %.0f%% |", 100 * efficiency(one, &many[i], thread_counts[i], part));
        printf(" %.2f", part_at(one, part)->counts.packed_bytes / 1e9);
        for (int i = 0; i < THREAD_COUNTS; i++)
            printf(", %.2f", part_at(&many[i], part)->counts.packed_bytes / 1e9);
        puts(" |");
    }
}

static void check_shape(const char *shape, const model_config *config, int64_t sequences,
                        const double least[THREAD_COUNTS]) {
    const step_cost one = step_on(1, config, sequences);
    step_cost many[THREAD_COUNTS];
    for (int i = 0; i < THREAD_COUNTS; i++)
        many[i] = step_on(thread_counts[i], config, sequences);
    print_rows(shape, &one, many);

    /* The counts cover the model: three products for each weight and row. */
    const double rows = (double)(sequences * config->sequence_length),
                 width = (double)config->model_dim,
                 block =
                     width * (double)(model_qkv_dim(config) + model_q_dim(config) +
                                      (2 + config->family->is_gated) * model_hidden_dim(config));
    assert_near(one.parts[PART_LINEAR].counts.multiply_adds / (rows * block),
                3 * (double)config->n_layer, 0.01);
    assert_near(one.parts[PART_HEAD].counts.multiply_adds / (rows * width),
                3 * (double)config->vocab_size, 0.01);
    for (int i = 0; i < THREAD_COUNTS; i++) {
        assert_near(many[i].whole.counts.multiply_adds / one.whole.counts.multiply_adds, 1, 0.01);
        const double modelled = efficiency(&one, &many[i], thread_counts[i], PARTS);
        if (!(modelled >= least[i] && modelled <= 1))
            fail_msg("%s at %d threads: %.3f is not from %.2f to 1", shape, thread_counts[i],
                     modelled, least[i]);
    }
}

/* The floors of this shape and of SmolLM2's guard what has been reached. */
TEST(shape_m_keeps_its_efficiency) {
    const model_config config = {.family = &dion_family,
                                 .vocab_size = 256,
                                 .model_dim = 384,
                                 .n_layer = 6,
                                 .n_head = 6,
                                 .sequence_length = 256};
    check_shape("M", &config, 8, (double[]){0.95, 0.87, 0.77});
}

TEST(shape_l_with_batch_8_reaches_90_percent_on_32_threads_and_80_on_96) {
    const model_config config = {.family = &dion_family,
                                 .vocab_size = 50304,
                                 .model_dim = 768,
                                 .n_layer = 12,
                                 .n_head = 6,
                                 .sequence_length = 1024};
    check_shape("L, batch 8", &config, 8, (double[]){0.95, 0.9, 0.8});
}

TEST(smollm2_keeps_its_efficiency) {
    const model_config config = {.family = &llama_family,
                                 .vocab_size = 49152,
                                 .model_dim = 576,
                                 .n_layer = 30,
                                 .n_head = 9,
                                 .n_kv_head = 3,
                                 .ffn_dim = 1536,
                                 .tie_word_embeddings = true,
                                 .sequence_length = 256};
    check_shape("SmolLM2-135M, 8 × 256", &config, 8, (double[]){0.95, 0.9, 0.81});
}

static double times_b_is_packed(int threads_per_domain) {
    const int64_t m = 2048, n = 3072, k = 576;
    orthic_context *on = modelled_context(64, threads_per_domain);
    static work_counts counts;
    counts = (work_counts){0};
    const matmul_problem product = {.m = m,
                                    .n = n,
                                    .k = k,
                                    .a = by_rows(filled_floats(m * k, 0), k),
                                    .b = transposed(by_rows(filled_floats(n * k, 0), k)),
                                    .c = by_rows(filled_floats(m * n, 0), n),
                                    .epilogue = overwrite()};
    current_counts = &counts;
    matmul(on, product);
    current_counts = NULL;
    orthic_context_destroy(on);
    return counts.packed_b_bytes / (double)(n * k) / sizeof(float);
}

TEST(threads_of_a_domain_share_the_packing_of_b) {
    const double shared = times_b_is_packed(THREADS_PER_DOMAIN), apart = times_b_is_packed(1);
    printf("For 2048 × 3072 × 576 on 64 threads, B is packed %.1f times; "
           "%.1f times if no two threads share a cache.\n",
           shared, apart);
    assert_true(shared >= 1 && shared <= 3 && 2 * shared < apart);
}
