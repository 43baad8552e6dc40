#include "base/system.h"
#include "data/rows/json_rows.h"
#include "generate/prompts/prompt_sources.h"
#include "generate/prompts/row_echo.h"
#include "report/events.h"

/* One call. Its error is its own, since reading rows needs one that is not NULL. */
typedef struct {
    prompt_set set;
    orthic_text_function *on_text;
    orthic_answer_function *on_answer;
    void *user;
    byte_buffer line;
    int64_t prompt_tokens, cached_tokens, tokens, cut; /* of the answers so far */
    orthic_error error;
} call;

static orthic_status deliver_answer(void *user, orthic_answer answer, orthic_error *error) {
    call *c = user;
    const text_span start = prompt_set_text(&c->set, answer.index);
    c->prompt_tokens += answer.prompt_tokens, c->cached_tokens += answer.cached_tokens;
    c->tokens += answer.tokens, c->cut += answer.is_cut;
    c->line.count = 0;
    TRY(buffer_append(&c->line, start.start, start.count, error));
    TRY(echo_answer(answer.text, answer.bytes, &c->line, error));
    answer.row = c->line.data;
    return !c->on_answer || c->on_answer(&answer, c->user)
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_INTERRUPTED, "stopped");
}

static orthic_status answer_set(call *c) {
    answer_job job = prompt_set_job(&c->set);
    job.on_text = c->on_text, job.text_user = c->user;
    job.on_answer = deliver_answer, job.answer_user = c;
    TRY(answers_generate(&job, &c->error));
    prompt_set_warn(&c->set, c->set.sampling.ignore_eos ? 0 : c->cut);
    return ORTHIC_OK;
}

static orthic_status answer_and_report(call *c) {
    const prompt_set *set = &c->set;
    const orthic_callbacks *callbacks = &set->callbacks;
    const double start = system_seconds();
    if (!c->on_answer)
        return FAIL(&c->error, ORTHIC_INVALID, "on_answer is NULL");
    if (*set->too_long.message && set->count > 0)
        notice(callbacks, "warning: only %s row%s will be answered, since the next is too long",
               count_text(set->count).text, plural(set->count));
    TRY(answer_set(c));
    if (set->count > 0)
        notice(
            callbacks,
            "answered %s row%s in %s: %s tokens of prompts, %s of them shared, and %s of answers",
            count_text(set->count).text, plural(set->count),
            seconds_text(system_seconds() - start).text, count_text(c->prompt_tokens).text,
            count_text(c->cached_tokens).text, count_text(c->tokens).text);
    return *set->too_long.message ? FAIL(&c->error, ORTHIC_BAD_DATA, "%s", set->too_long.message)
                                  : ORTHIC_OK;
}

static orthic_status end_call(call *c, orthic_status status, orthic_error *error) {
    prompt_set_close(&c->set);
    free(c->line.data);
    return status == ORTHIC_OK ? status : FAIL(error, status, "%s", c->error.message);
}

orthic_status orthic_model_generate(orthic_model *model, const char *data,
                                    const orthic_generate_options *options,
                                    const orthic_callbacks *callbacks,
                                    orthic_answer_function *on_answer, void *user,
                                    orthic_error *error) {
    call c = {.on_answer = on_answer, .user = user};
    orthic_status status = prompt_set_open(model, options, callbacks, false, &c.set, &c.error);
    if (status == ORTHIC_OK)
        status = prompts_read_files(&c.set, data, &c.error);
    return end_call(&c, status == ORTHIC_OK ? answer_and_report(&c) : status, error);
}

orthic_status orthic_model_generate_rows(orthic_model *model, const char *const *rows,
                                         int64_t count, const orthic_generate_options *options,
                                         const orthic_callbacks *callbacks,
                                         orthic_answer_function *on_answer, void *user,
                                         orthic_error *error) {
    call c = {.on_answer = on_answer, .user = user};
    orthic_status status = prompt_set_open(model, options, callbacks, false, &c.set, &c.error);
    if (status == ORTHIC_OK)
        status = prompts_read_rows(&c.set, rows, count, &c.error);
    return end_call(&c, status == ORTHIC_OK ? answer_and_report(&c) : status, error);
}

static orthic_status add_conversation(call *c, const char *conversation) {
    if (!conversation || (!c->on_text && !c->on_answer))
        return FAIL(&c->error, ORTHIC_INVALID, "%s NULL",
                    conversation ? "on_text and on_answer are both" : "conversation is");
    prompt_row row = {.source = conversation, .source_bytes = (int64_t)strlen(conversation)};
    TRY(json_parse_exactly(row.source, row.source_bytes, &row.value, &c->error));
    const orthic_status status = prompt_set_add(&c->set, row, &(bool){0}, &c->error);
    json_decref(row.value);
    return status;
}

orthic_status orthic_model_chat(orthic_model *model, const char *conversation,
                                const orthic_generate_options *options,
                                const orthic_callbacks *callbacks, orthic_text_function *on_text,
                                orthic_answer_function *on_answer, void *user,
                                orthic_error *error) {
    call c = {.on_text = on_text, .on_answer = on_answer, .user = user};
    orthic_status status = prompt_set_open(model, options, callbacks, false, &c.set, &c.error);
    if (status == ORTHIC_OK)
        status = add_conversation(&c, conversation);
    return end_call(&c, status == ORTHIC_OK ? answer_set(&c) : status, error);
}

bool orthic_model_has_chat_template(const orthic_model *model) {
    return model && model->has_template;
}
