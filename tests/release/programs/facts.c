/* Compiled once with the release's headers and once with today's, into the program of layout.c. */
#include "facts.h"

#include <orthic/orthic.h>
#include <orthic/tokenizer.h>
#include <stdio.h>

#define VALUE(name) note(#name, name)
#define SIZE(type) note("the size of " #type, sizeof(type))
/* Of the struct `s`, which has its defaults. */
#define PLACE(field)                                               \
    note(named(#field, "offset"), offsetof(__typeof__(s), field)), \
        note(named(#field, "size"), sizeof(__typeof__(s.field)))
#define FIELD(field) PLACE(field), note(named(#field, "default"), (double)s.field)
#define named(field, fact) name_of(__func__, field, fact)

static const char *name_of(const char *type, const char *field, const char *fact) {
    static char name[128];
    snprintf(name, sizeof name, "the %s of %s.%s", fact, type, field);
    return name;
}

static void enums(note_function *note) {
    SIZE(orthic_status), VALUE(ORTHIC_OK), VALUE(ORTHIC_INVALID), VALUE(ORTHIC_NO_MEMORY),
        VALUE(ORTHIC_NOT_FINITE), VALUE(ORTHIC_IO), VALUE(ORTHIC_BAD_DATA), VALUE(ORTHIC_BUSY),
        VALUE(ORTHIC_INTERRUPTED), VALUE(ORTHIC_DEVICE);
    SIZE(orthic_dtype), VALUE(ORTHIC_FLOAT32), VALUE(ORTHIC_BFLOAT16), VALUE(ORTHIC_FLOAT16),
        VALUE(ORTHIC_FLOAT64), VALUE(ORTHIC_FLOAT8_E4M3), VALUE(ORTHIC_FLOAT8_E5M2);
    SIZE(orthic_device), VALUE(ORTHIC_CPU), VALUE(ORTHIC_CUDA);
    SIZE(orthic_coefficient_table), VALUE(ORTHIC_POLAR_EXPRESS), VALUE(ORTHIC_FIVE_STEP),
        VALUE(ORTHIC_CLASSIC), VALUE(ORTHIC_OWN_TABLE);
    SIZE(orthic_iteration_form), VALUE(ORTHIC_FORM_AUTO), VALUE(ORTHIC_FORM_PLAIN),
        VALUE(ORTHIC_FORM_SYMMETRIC), VALUE(ORTHIC_FORM_GRAM);
    SIZE(orthic_algorithm), VALUE(ORTHIC_ADAMW), VALUE(ORTHIC_MUON), VALUE(ORTHIC_NORMUON),
        VALUE(ORTHIC_DION), VALUE(ORTHIC_DION2), VALUE(ORTHIC_NORDION2), VALUE(ORTHIC_DION3),
        VALUE(ORTHIC_LION);
    SIZE(orthic_adjust_lr), VALUE(ORTHIC_ADJUST_SPECTRAL_NORM), VALUE(ORTHIC_ADJUST_RMS_NORM),
        VALUE(ORTHIC_ADJUST_NONE);
    SIZE(orthic_axis), VALUE(ORTHIC_AXIS_BY_SHAPE), VALUE(ORTHIC_AXIS_ROWS),
        VALUE(ORTHIC_AXIS_COLUMNS);
    SIZE(orthic_phase), VALUE(ORTHIC_PHASE_PREPARE), VALUE(ORTHIC_PHASE_ORTHOGONALIZE),
        VALUE(ORTHIC_PHASE_PROJECT), VALUE(ORTHIC_PHASE_APPLY);
    SIZE(orthic_schedule_kind), VALUE(ORTHIC_INV_SQRT_WITH_WARMUP),
        VALUE(ORTHIC_CONSTANT_WITH_WARMUP), VALUE(ORTHIC_LINEAR_DECAY_WITH_WARMUP),
        VALUE(ORTHIC_COSINE_WITH_WARMUP), VALUE(ORTHIC_WARMUP_STABLE_DECAY);
    SIZE(orthic_decay_type), VALUE(ORTHIC_DECAY_LINEAR), VALUE(ORTHIC_DECAY_SQRT),
        VALUE(ORTHIC_DECAY_COSINE);
    SIZE(orthic_segment_strategy), VALUE(ORTHIC_SEGMENTS_BY_SHAPE), VALUE(ORTHIC_SEGMENTS_GROUPED),
        VALUE(ORTHIC_SEGMENTS_ONE_BY_ONE);
    SIZE(orthic_event_kind), VALUE(ORTHIC_EVENT_NOTICE), VALUE(ORTHIC_EVENT_PROGRESS),
        VALUE(ORTHIC_EVENT_STEP), VALUE(ORTHIC_EVENT_VALIDATION);
    VALUE(ORTHIC_MAX_RANK);
}

static void error(note_function *note) {
    const orthic_error s = {0};
    SIZE(orthic_error), PLACE(status), PLACE(message);
}

static void context_options(note_function *note) {
    const orthic_context_options s = orthic_context_defaults();
    PLACE(struct_size), FIELD(threads), PLACE(isa);
}

static void tensor(note_function *note) {
    const orthic_tensor s = {0};
    SIZE(orthic_tensor), PLACE(data), PLACE(dtype), PLACE(device), PLACE(device_index);
    PLACE(rank), PLACE(shape), PLACE(strides);
}

static void norm_options(note_function *note) {
    const orthic_norm_options s = orthic_norm_defaults();
    PLACE(struct_size), FIELD(epsilon), FIELD(axis), FIELD(axis_count), PLACE(residual);
    PLACE(sum), PLACE(dsum), PLACE(mean), PLACE(deviation);
}

static void newton_schulz_options(note_function *note) {
    const orthic_newton_schulz_options s = orthic_newton_schulz_defaults();
    PLACE(struct_size), FIELD(table), FIELD(form), FIELD(epsilon), FIELD(steps);
    PLACE(coefficients), FIELD(is_normalized), FIELD(allows_bfloat16);
}

static void optimizer_options(note_function *note, orthic_algorithm algorithm) {
    const orthic_optimizer_options s = orthic_optimizer_defaults(algorithm);
    PLACE(struct_size), FIELD(algorithm), FIELD(adjust_lr), FIELD(lr), FIELD(weight_decay);
    FIELD(epsilon), FIELD(mu), FIELD(beta1), FIELD(beta2), FIELD(muon_beta2), FIELD(fraction);
    FIELD(rank_multiple_of), FIELD(nesterov), FIELD(cautious_wd), FIELD(flatten), FIELD(num_heads);
    PLACE(split_sizes), FIELD(split_count), PLACE(newton_schulz);
}

static void parameter(note_function *note) {
    const orthic_parameter s = orthic_parameter_defaults(NULL);
    PLACE(struct_size), PLACE(options), PLACE(weight), PLACE(grad), FIELD(seed), PLACE(momentum);
    PLACE(variance), PLACE(q), FIELD(step), PLACE(direction), PLACE(factor), PLACE(factor_norms);
    PLACE(selected), FIELD(whole_rows), FIELD(whole_cols), FIELD(selected_count), FIELD(axis);
}

static void schedule(note_function *note) {
    const orthic_schedule s = orthic_schedule_defaults(ORTHIC_COSINE_WITH_WARMUP);
    PLACE(struct_size), FIELD(kind), FIELD(decay_type), FIELD(t_warmup), FIELD(t_max);
    FIELD(t_scale), FIELD(t_cooldown), FIELD(alpha_i), FIELD(alpha_f), FIELD(alpha_f_decay);
}

static void segment_options(note_function *note) {
    const orthic_segment_options s = orthic_segment_defaults();
    PLACE(struct_size), FIELD(strategy);
}

static void tokenize_options(note_function *note) {
    const orthic_tokenize_options s = orthic_tokenize_defaults();
    PLACE(struct_size), PLACE(val_data), PLACE(text_field), PLACE(name), FIELD(shard_tokens);
    FIELD(threads);
}

static void event(note_function *note) {
    const orthic_event s = {0};
    PLACE(kind), PLACE(message), PLACE(step), PLACE(total_steps), PLACE(loss), PLACE(grad_norm);
    PLACE(lr), PLACE(tokens_per_second), PLACE(flops_per_second), PLACE(peak_flops_per_second);
    PLACE(memory_bytes), PLACE(total_memory_bytes), PLACE(ranks);
}

static void callbacks(note_function *note) {
    const orthic_callbacks s = {0};
    PLACE(struct_size), PLACE(on_event), PLACE(should_stop), PLACE(user);
}

static void eval_options(note_function *note) {
    const orthic_eval_options s = orthic_eval_defaults();
    PLACE(struct_size), FIELD(sequence_length), FIELD(max_tokens), FIELD(raw_bytes);
    PLACE(text_field);
}

static void sample_options(note_function *note) {
    const orthic_sample_options s = orthic_sample_defaults();
    PLACE(struct_size), FIELD(tokens), FIELD(temperature), FIELD(top_k), FIELD(seed);
    FIELD(ignore_eos);
}

#if RELEASE_HEADERS
#define list_todays_facts list_released_facts
#endif
void list_todays_facts(note_function *note) {
    enums(note), error(note), context_options(note), tensor(note), norm_options(note),
        newton_schulz_options(note), parameter(note), schedule(note), segment_options(note),
        tokenize_options(note), event(note), callbacks(note), eval_options(note),
        sample_options(note);
    for (int algorithm = ORTHIC_ADAMW; algorithm <= ORTHIC_LION; algorithm++)
        optimizer_options(note, (orthic_algorithm)algorithm);
}
