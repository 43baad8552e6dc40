/* Using a trained model, in liborthic-train: answering prompts, chatting, and exact match.
 * train.h opens the model, and base.h has the conventions.
 *
 * A row is a JSON object in any form that training takes, with or without its answer. An answer
 * depends neither on the other rows, nor on the threads or the streams. */
#ifndef ORTHIC_GENERATE_H
#define ORTHIC_GENERATE_H

#include "orthic/train.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t struct_size;
    const orthic_sample_options *sampling; /* NULL: the likeliest tokens, 500 at most */
    int64_t streams;                       /* the most rows at once; 0: 48, if memory allows */
    /* As the keys of these names. With NULL, those of the model's training apply. */
    const char *prompt_field, *completion_field, *system_prompt;
    const char *text_field; /* NULL, or a field to continue as it is, without the chat template */
    bool skip_bad_rows;     /* pass over and count them, and those that are too long */
} orthic_generate_options;

static inline orthic_generate_options orthic_generate_defaults(void) {
    orthic_generate_options options = {sizeof options, NULL, 0, NULL, NULL, NULL, NULL, false};
    return options;
}

/* Valid during the callback. Its texts are UTF-8, with a closing zero. */
typedef struct {
    int64_t index; /* among the good rows, from 0 */
    const char *text;
    size_t bytes;
    const char *row; /* one line of JSON: the row, with the answer under "output" */
    /* Of the prompt's tokens, `cached_tokens` were not computed again. */
    int64_t prompt_tokens, cached_tokens, tokens;
    bool is_cut; /* by the limit on its tokens or by the model's positions */
} orthic_answer;

/* Returning false ends the call with ORTHIC_INTERRUPTED. */
typedef bool orthic_answer_function(const orthic_answer *answer, void *user);

/* Answers the rows of a file or a folder, and hands the answers on in the rows' order. Each line of
 * plain text is a prompt. A prompt that is longer than the model's positions is ORTHIC_BAD_DATA,
 * after the answers to all rows before it. `options` and `callbacks` may be NULL, as below. */
ORTHIC_API orthic_status orthic_model_generate(orthic_model *model, const char *data,
                                               const orthic_generate_options *options,
                                               const orthic_callbacks *callbacks,
                                               orthic_answer_function *on_answer, void *user,
                                               orthic_error *error);

/* The same for rows in memory. One that is a JSON string is a prompt, as a line of text is. */
ORTHIC_API orthic_status orthic_model_generate_rows(orthic_model *model, const char *const *rows,
                                                    int64_t count,
                                                    const orthic_generate_options *options,
                                                    const orthic_callbacks *callbacks,
                                                    orthic_answer_function *on_answer, void *user,
                                                    orthic_error *error);

/* Streams the assistant's next turn in `conversation`, a row such as {"messages": [...]}. The model
 * keeps its key-value cache, so the next call computes only the tokens that are new. One of the
 * two functions may be NULL. */
ORTHIC_API orthic_status orthic_model_chat(orthic_model *model, const char *conversation,
                                           const orthic_generate_options *options,
                                           const orthic_callbacks *callbacks,
                                           orthic_text_function *on_text,
                                           orthic_answer_function *on_answer, void *user,
                                           orthic_error *error);

/* Without one, a prompt that is a plain string is continued as text. */
ORTHIC_API bool orthic_model_has_chat_template(const orthic_model *model);

enum { ORTHIC_MAX_CONFUSIONS = 10 };

typedef struct {
    char expected[128], answer[128]; /* a longer answer is cut */
    int64_t count;
} orthic_confusion;

typedef struct {
    int64_t rows, matches;
    int64_t confusion_count; /* 0 unless the expected answers are a few short labels */
    orthic_confusion confusions[ORTHIC_MAX_CONFUSIONS]; /* the commonest first */
} orthic_matches;

/* Counts the rows whose answer is their last assistant's turn, apart from white space at its ends.
 * An answer is given up once it is longer than all expected ones, and NULL `sampling` sets no other
 * limit. */
ORTHIC_API orthic_status orthic_model_exact_match(orthic_model *model, const char *data,
                                                  const orthic_generate_options *options,
                                                  const orthic_callbacks *callbacks,
                                                  orthic_matches *matches, orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
