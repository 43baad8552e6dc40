/* Finds the turns of a long conversation without rendering it again for each.
 *
 * A short sample shows what the template writes around a question and its answer. Where the
 * rendering goes on from a known turn with exactly that, the next turn's place follows. Any other
 * turn, such as one with tool calls, is left to turn_find. */
#pragma once

#include "data/chat/turns.h"

/* Start from {0}. It serves one conversation after another. */
typedef struct {
    turn_finder sample;
    bool is_usable;
    /* In the sample's text: before the question, from there to the turn, from there to the answer,
     * and after that. */
    struct {
        int64_t start, end;
    } gaps[4];
    bool trims_question, trims_answer;
    char prompt_byte; /* an answer that starts with it may continue the generation prompt */
    turn_span sample_span;

    size_t known_index; /* of the latest turn whose place is known, or SIZE_MAX */
    turn_span known;
} turn_pattern;

/* For the conversation that `whole` has started on. */
orthic_status turn_pattern_start(turn_pattern *pattern, const turn_finder *whole,
                                 orthic_error *error);
void turn_pattern_free(turn_pattern *pattern);

/* As turn_find, for ascending indices. */
orthic_status turn_pattern_find(turn_pattern *pattern, turn_finder *whole, size_t index,
                                turn_span *span, orthic_error *error);
