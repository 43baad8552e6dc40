/* Orthic's trainer, in liborthic-train: training a model, and opening, scoring and sampling one.
 * base.h has the conventions, and docs/settings.md the keys. */
#ifndef ORTHIC_TRAIN_H
#define ORTHIC_TRAIN_H

#include "orthic/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The settings of a run. Release them with orthic_settings_destroy, which accepts NULL. */
typedef struct orthic_settings orthic_settings;

ORTHIC_API orthic_status orthic_settings_create(orthic_settings **settings, orthic_error *error);
ORTHIC_API void orthic_settings_destroy(orthic_settings *settings);

/* Like --config: reads a YAML file, or a configuration that is built in, such as "small". */
ORTHIC_API orthic_status orthic_settings_load(orthic_settings *settings, const char *name_or_path,
                                              orthic_error *error);

/* Like a flag: beats the file, whichever call comes first. */
ORTHIC_API orthic_status orthic_settings_set(orthic_settings *settings, const char *key,
                                             const char *value, orthic_error *error);

/* Later releases add kinds; pass over those that you do not know. */
typedef enum {
    ORTHIC_EVENT_NOTICE = 0,     /* `message` tells the user something */
    ORTHIC_EVENT_PROGRESS = 1,   /* after every step */
    ORTHIC_EVENT_STEP = 2,       /* after every log_every steps, the first and the last */
    ORTHIC_EVENT_VALIDATION = 3, /* `loss` is the held-out loss */
    ORTHIC_EVENT_GENERATION = 4, /* `step` of `total_steps` rows have their answers */
} orthic_event_kind;

/* Valid during the callback. What does not apply to a kind is 0. */
typedef struct {
    orthic_event_kind kind;
    const char *message;
    int64_t step, total_steps;
    double loss, grad_norm, lr;
    double tokens_per_second, flops_per_second; /* since the last event of the kind */
    double peak_flops_per_second; /* of the run's fastest arithmetic, measured at the start */
    int64_t memory_bytes, total_memory_bytes; /* the process's peak, and the machine's */
    int32_t ranks;                            /* under MPI; the rates above are those of one */
} orthic_event;

/* Each may be NULL. They run on the calling thread. */
typedef struct {
    size_t struct_size;
    void (*on_event)(const orthic_event *event, void *user);
    /* Asked between batches. On true, training saves, and the call returns ORTHIC_INTERRUPTED. */
    bool (*should_stop)(void *user);
    void *user;
} orthic_callbacks;

static inline orthic_callbacks orthic_callbacks_defaults(void) {
    orthic_callbacks callbacks = {sizeof callbacks, NULL, NULL, NULL};
    return callbacks;
}

/* Trains on the setting `data` into the folder `out`, or resumes the run that is there.
 * Under mpirun all ranks call it, and get the same status; only the first has events. It starts MPI
 * unless the program has, and a failure inside MPI ends the job. */
ORTHIC_API orthic_status orthic_train(const orthic_settings *settings,
                                      const orthic_callbacks *callbacks, orthic_error *error);

/* What orthic_train would need. Writes nothing, and works without `data` and `out`. */
ORTHIC_API orthic_status orthic_train_dry_run(const orthic_settings *settings,
                                              const orthic_callbacks *callbacks,
                                              int64_t *parameters, int64_t *memory_bytes,
                                              orthic_error *error);

/* A trained model, for one call at a time. orthic_model_close accepts NULL. */
typedef struct orthic_model orthic_model;

/* `path` is a Hugging Face folder, a run folder (its newest checkpoint, if it is unfinished) or a
 * checkpoint. `options` may be NULL. */
ORTHIC_API orthic_status orthic_model_open(const char *path, const orthic_context_options *options,
                                           orthic_model **model, orthic_error *error);
/* The same for a folder of PEFT's LoRA, which orthic_model_open takes too. `base` may be NULL, or
 * say where its base model is now. A base that has changed since the training is refused. */
ORTHIC_API orthic_status orthic_model_open_adapter(const char *path, const char *base,
                                                   const orthic_context_options *options,
                                                   orthic_model **model, orthic_error *error);

typedef struct {
    size_t struct_size;
    const orthic_context_options *context; /* may be NULL */
    const char *base;                      /* as above */
    /* Of the linear layers' weights and products: "fp32", "bf16", "int16", "int8" or "auto". NULL
     * is the first, which the two functions above take. */
    const char *precision;
} orthic_model_options;

static inline orthic_model_options orthic_model_defaults(void) {
    orthic_model_options options = {sizeof options, NULL, NULL, NULL};
    return options;
}

ORTHIC_API orthic_status orthic_model_open_with(const char *path,
                                                const orthic_model_options *options,
                                                orthic_model **model, orthic_error *error);
ORTHIC_API void orthic_model_close(orthic_model *model);

typedef struct {
    size_t struct_size;
    int64_t sequence_length; /* 0: that of training, or if that is unknown, up to 1024 */
    int64_t max_tokens;      /* 0: all; otherwise the first so many */
    bool raw_bytes;          /* read text as it is; also on if the model was trained so */
    const char *text_field;  /* of rows; NULL is "text", and reads CSV as plain text */
    bool skip_bad_rows;      /* count them in place of refusing the data */
    /* For conversations, as the keys of these names. With NULL, those of the model's training
     * apply. */
    const char *prompt_field, *completion_field, *system_prompt;
} orthic_eval_options;

static inline orthic_eval_options orthic_eval_defaults(void) {
    orthic_eval_options options = {sizeof options, 0, 0, false, NULL, false, NULL, NULL, NULL};
    return options;
}

/* The mean loss per token over consecutive windows of `data`, or over the assistant's turns if it
 * is conversations. Of a folder with splits, it takes
 * the validation split, or else the test split. A loss that is not finite is ORTHIC_NOT_FINITE.
 * `options` and `callbacks` may be NULL. */
ORTHIC_API orthic_status orthic_model_evaluate(orthic_model *model, const char *data,
                                               const orthic_eval_options *options,
                                               const orthic_callbacks *callbacks, double *loss,
                                               orthic_error *error);

typedef struct {
    double loss, perplexity;
    double bits_per_byte;  /* NaN for a model that has no text for its tokens */
    int64_t tokens, bytes; /* that were predicted; a special token has no bytes */
} orthic_scores;

/* The same loss, and what follows from it. */
ORTHIC_API orthic_status orthic_model_score(orthic_model *model, const char *data,
                                            const orthic_eval_options *options,
                                            const orthic_callbacks *callbacks,
                                            orthic_scores *scores, orthic_error *error);

typedef struct {
    size_t struct_size;
    int64_t tokens;     /* how many to draw */
    double temperature; /* 0 takes the likeliest token */
    int64_t top_k;      /* draws among that many likeliest; 0: among all */
    uint64_t seed;
    bool ignore_eos; /* go on past an end-of-text token, which otherwise ends the text */
    /* As in transformers. 0 turns each of the three off. */
    double top_p, min_p, repetition_penalty;
    /* Texts and tokens that end the text too, and are left out of it. */
    const char *const *stop_strings;
    int64_t stop_string_count;
    const int32_t *stop_ids;
    int64_t stop_id_count;
} orthic_sample_options;

static inline orthic_sample_options orthic_sample_defaults(void) {
    orthic_sample_options options = {sizeof options, 500, 0.8,  0, 0, false, 1, 0, 1,
                                     NULL,           0,   NULL, 0};
    return options;
}

/* Receives whole UTF-8 characters, with no closing zero. Returning false ends the call with
 * ORTHIC_INTERRUPTED. */
typedef bool orthic_text_function(const char *text, size_t bytes, void *user);

/* Streams what follows `prompt`. For a model of shards without a tokenizer, both are token ids,
 * written as numbers between spaces. `prompt` and `options` may be NULL. */
ORTHIC_API orthic_status orthic_model_sample(orthic_model *model, const char *prompt,
                                             const orthic_sample_options *options,
                                             orthic_text_function *on_text, void *user,
                                             orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
