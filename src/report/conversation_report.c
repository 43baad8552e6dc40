#include "report/conversation_report.h"

#include <inttypes.h>
#include <time.h>

#include "base/sizes.h"
#include "files/text.h"
#include "report/data_report.h"
#include "report/events.h"

static void describe_forms(const conversation_counts *counts, const orthic_callbacks *callbacks) {
    static const char *const names[ROW_FORM_COUNT] = {
        [FORM_MESSAGES] = "'messages'",
        [FORM_SHAREGPT] = "ShareGPT's 'conversations'",
        [FORM_PROMPT_COMPLETION] = "'prompt' and 'completion'",
        [FORM_ALPACA] = "Alpaca's 'instruction', 'input' and 'output'",
        [FORM_NAMED_FIELDS] = "prompt_field and completion_field"};
    char line[400] = "";
    for (row_form form = FORM_MESSAGES; form < ROW_FORM_COUNT; form++)
        if (counts->of_form[form] > 0)
            TEXT_APPEND(line, "%s%s from %s", *line ? "; " : "",
                        count_text(counts->of_form[form]).text, names[form]);
    notice(callbacks, "conversations: %s", line);
}

static void describe_template(const conversation_set *set, const orthic_callbacks *callbacks) {
    char date[64] = "";
    struct tm day;
    if (set->uses_date && gmtime_r(&(time_t){set->date_seconds}, &day))
        strftime(date, sizeof date, ", with the date %Y-%m-%d", &day);
    if (set->template_file)
        notice(callbacks, "chat template: the model's, from %s%s", set->template_file, date);
    else
        notice(callbacks,
               "chat template: the model has none, so it gets the default one: "
               "\"User:\\nQUESTION\\n\\nAssistant:\\nANSWER%s\\n\\n\"",
               set->end_of_text.text);
    if (set->end_of_turn.count == 0)
        notice(callbacks,
               "warning: no special token ends the assistant's turns, so the model cannot learn to "
               "stop by a token; %s",
               *set->end_of_text.text ? "the chat template may belong to another tokenizer"
                                      : "it has no end-of-text token");
}

static void describe_rows(const conversation_set *set, const orthic_callbacks *callbacks) {
    const int64_t trained = conversation_count(&set->train),
                  held_out = conversation_count(&set->held_out);
    const conversation_list *list = trained > 0 ? &set->train : &set->held_out;
    if (held_out == 0) /* a preview shows each row's own numbers */
        return;
    int64_t in_loss = 0, longest = 0;
    for (int64_t i = 0; i < conversation_count(list); i++) {
        in_loss += conversation_at(list, i).loss_count;
        longest = max_i64(longest, conversation_at(list, i).length);
    }
    char split[128] = "";
    if (trained > 0)
        snprintf(split, sizeof split, " to train on and %s held out%s", count_text(held_out).text,
                 set->is_drawn ? ", drawn from the seed" : "");
    const int64_t rows = max_i64(1, conversation_count(list));
    notice(callbacks,
           "%s row%s%s; a row has %.1f tokens on average and at most %s, with %.1f in the loss",
           count_text(rows).text, plural(rows), split, (double)list->in_loss.count / (double)rows,
           count_text(longest).text, (double)in_loss / (double)rows);
}

static void describe_long_rows(const conversation_set *set, const orthic_callbacks *callbacks) {
    const conversation_counts *counts = &set->counts;
    const int64_t rows = counts->cut + counts->left_out;
    if (rows > 0)
        notice(callbacks,
               "warning: %s row%s too long for sequence_length %" PRId64
               ": %s cut, and %s left out since no answer would remain; sequence_length %" PRId64
               " fits all",
               count_text(rows).text, rows == 1 ? " is" : "s are", set->max_length,
               count_text(counts->cut).text, count_text(counts->left_out).text, counts->longest);
}

void conversations_describe(const conversation_set *set, const orthic_callbacks *callbacks) {
    data_report(callbacks, &set->files, NULL);
    data_report(callbacks, &set->val_files, NULL);
    describe_forms(&set->counts, callbacks);
    describe_template(set, callbacks);
    describe_rows(set, callbacks);
    describe_long_rows(set, callbacks);
}
