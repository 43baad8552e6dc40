/* Opens data without a tokenizer, so that its tokens are its text. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "data/corpus.h"
#include "report/data_report.h"
#include "support/folders.h"

static corpus data;
static char notices[16384]; /* what the user is told of it, a line each */

static inline void note_notice(const orthic_event *event, void *user) {
    (void)user;
    snprintf(notices + strlen(notices), sizeof notices - strlen(notices), "%s\n", event->message);
}

/* `text_field` may be NULL, for one that is not given. */
static inline orthic_status open_corpus(const char *path, const char *val_path, text_rules rules) {
    const orthic_callbacks callbacks = {sizeof callbacks, note_notice};
    tokenizer_files found = {0};
    rules.names_field = rules.text_field != NULL;
    rules.text_field = rules.text_field ? rules.text_field : "text";
    corpus_close(&data);
    notices[0] = '\0';
    const orthic_status status = corpus_open(&(corpus_request){.path = path,
                                                               .val_path = val_path,
                                                               .own_folder = "books/out",
                                                               .stream = {rules, context},
                                                               .tokenizer = &found},
                                             &data, &error);
    tokenizer_files_free(&found);
    TRY(status);
    data_report(&callbacks, &data.files, rules.text_field);
    data_report(&callbacks, &data.val_files, rules.text_field);
    return ORTHIC_OK;
}

#define assert_trains_on(text) assert_string_equal(data.tokens[READ_FOR_TRAINING].data, text)
#define assert_holds_out(text) assert_string_equal(data.tokens[READ_AS_HELD_OUT].data, text)
