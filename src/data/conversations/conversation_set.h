/* The conversations of a run or an evaluation, read whole, with some of them held out. */
#pragma once

#include "base/number_text.h"
#include "data/conversations/conversation_stream.h"

typedef struct {
    const char *path, *val_path; /* without the first, all is held out; one may be NULL */
    const char *own_folder;      /* may be NULL */
    stream_options stream;       /* without a tokenizer */
    conversation_rules rules;
    /* The model's, or empty if its tokens are bytes. If they hold no chat template, they receive
     * the default one, so that it is saved with the result. */
    tokenizer_files *tokenizer;
    int64_t vocab_size;
    int64_t max_length;   /* of a conversation's inputs, which are all its tokens but the last */
    uint64_t seed;        /* draws the held-out rows, unless the data has its own */
    int64_t date_seconds; /* since 1970, for a template that writes the date; 0 for today */
} conversation_request;

/* Start from {0}. */
typedef struct {
    conversation_list train,
        held_out;                /* in the order of the files; drawn rows in that of the draw */
    uint64_t fingerprint;        /* of both lists' tokens and masks */
    byte_buffer end_of_turn;     /* int32_t: each special token that ends an assistant's turn */
    data_files files, val_files; /* of each path */
    int64_t date_seconds;        /* that was used; a run that resumes must pass it again */
    bool uses_date;              /* the template may write it */
    /* For the report. */
    conversation_counts counts;
    int64_t max_length;
    bool is_drawn;
    const char *template_file; /* NULL for the default template */
    short_text end_of_text;    /* the start of that token, or "" */
    byte_buffer places;        /* of a preview: a row_place for each conversation */
} conversation_set;

/* Whether the data is conversations, by the rules or else by its first row. It reads only the
 * request's paths, own_folder, stream.rules and rules. A pipe can be read only once, so there the
 * rules alone decide. */
orthic_status conversations_detect(const conversation_request *request, bool *found,
                                   orthic_error *error);

/* For data that turned out to be text. */
orthic_status refuse_system_prompt(const char *path, orthic_error *error);

/* Close the set after a failure too; closing {0} is fine. */
orthic_status conversation_set_open(const conversation_request *request, conversation_set *set,
                                    orthic_error *error);

/* Instead: reads only the first `rows` of `path` into `train`, or all for 0, and holds none out.
 * Those that fit keep their tokens after the last one in the loss. */
orthic_status conversation_set_preview(const conversation_request *request, int64_t rows,
                                       conversation_set *set, orthic_error *error);
void conversation_set_close(conversation_set *set);
