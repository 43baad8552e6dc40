#include "generate/answers.h"

#include "base/system.h"
#include "report/events.h"

typedef struct {
    byte_buffer text;
    codec_stream stream;
    int64_t settled; /* no stop string can start in so many of the first bytes */
    int64_t tokens, cached_tokens;
    bool is_done, is_cut;
} answer;

typedef struct {
    const answer_job *job;
    answer *answers;
    int64_t delivered, done, tokens;
    double started;
} progress;

static bool is_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

text_span trimmed_text(const char *text, int64_t count) {
    while (count > 0 && is_space(text[count - 1]))
        count--;
    while (count > 0 && is_space(*text))
        text++, count--;
    return (text_span){.start = text, .count = count};
}

static const turn_closing *closing_of(const answer_job *job, int64_t prompt) {
    return job->closings && !job->sampling.ignore_eos ? job->closings[prompt] : NULL;
}

static bool is_stop_token(const answer_job *job, token_event event) {
    const turn_closing *closing = closing_of(job, event.prompt);
    for (int64_t i = 0; i < job->sampling.stop_id_count; i++)
        if (job->sampling.stop_ids[i] == event.token)
            return true;
    return (!job->sampling.ignore_eos && codec_ends_text(job->codec, event.token)) ||
           (closing && closing->token && closing->token->id == event.token);
}

typedef enum { NO_STOP, PARTIAL_STOP, WHOLE_STOP } stop_match;

static stop_match match_stop(const char *stop, const char *text, int64_t count) {
    const int64_t length = (int64_t)strlen(stop);
    if (length == 0 || memcmp(stop, text, (size_t)min_i64(length, count)) != 0)
        return NO_STOP;
    return length <= count ? WHOLE_STOP : PARTIAL_STOP;
}

/* Cuts the text at the first whole stop string, if there is one, and moves `settled` on. */
static bool find_stop(const answer_job *job, int64_t prompt, answer *a) {
    const turn_closing *closing = closing_of(job, prompt);
    const int64_t own = job->sampling.stop_string_count,
                  all = own + (closing && closing_has_text(closing));
    int64_t first_partial = a->text.count;
    for (int64_t at = a->settled; at < a->text.count; at++)
        for (int64_t i = 0; i < all; i++) {
            const stop_match match =
                match_stop(i < own ? job->sampling.stop_strings[i] : closing->text,
                           a->text.data + at, a->text.count - at);
            if (match == PARTIAL_STOP)
                first_partial = min_i64(first_partial, at);
            if (match != WHOLE_STOP)
                continue;
            a->text.data[a->text.count = at] = '\0';
            return true;
        }
    a->settled = first_partial;
    return false;
}

/* A template may write some text before the token that ends a turn. find_stop has held it back. */
static void drop_closing_text(const turn_closing *closing, int32_t token, answer *a) {
    if (!closing || !closing->token || closing->token->id != token)
        return;
    const int64_t length = closing->length - closing->token->length, start = a->text.count - length;
    if (start >= a->settled && memcmp(a->text.data + start, closing->text, (size_t)length) == 0)
        a->text.data[a->text.count = start] = '\0';
}

static orthic_status deliver_in_order(progress *p, orthic_error *error) {
    const answer_job *job = p->job;
    for (; p->delivered < job->count && p->answers[p->delivered].is_done; p->delivered++) {
        answer *a = &p->answers[p->delivered];
        if (job->on_answer)
            TRY(job->on_answer(job->answer_user,
                               (orthic_answer){.index = p->delivered,
                                               .text = a->text.data,
                                               .bytes = (size_t)a->text.count,
                                               .prompt_tokens = job->prompts[p->delivered].length,
                                               .cached_tokens = a->cached_tokens,
                                               .tokens = a->tokens,
                                               .is_cut = a->is_cut},
                               error));
        buffer_reuse(&a->text, 0);
        codec_stream_free(&a->stream);
    }
    return ORTHIC_OK;
}

static orthic_status take_token(void *user, token_event event, bool *ends, orthic_error *error) {
    progress *p = user;
    const answer_job *job = p->job;
    answer *a = &p->answers[event.prompt];
    const int64_t streamed = a->settled;
    a->tokens++, p->tokens++, a->cached_tokens = event.cached_tokens;
    TRY(buffer_reserve(&a->text, 0, error));
    a->stream.decoder.continues = job->continues;
    const bool is_end = is_stop_token(job, event);
    if (!is_end)
        TRY(codec_append(job->codec, event.token, &a->stream, &a->text, error));
    if (is_end || event.is_last)
        TRY(codec_append(job->codec, NO_TOKEN, &a->stream, &a->text, error));
    const bool has_stop_string = find_stop(job, event.prompt, a),
               is_stopped = is_end || has_stop_string;
    if (is_end && !has_stop_string)
        drop_closing_text(closing_of(job, event.prompt), event.token, a);
    const bool is_long =
        job->most_bytes && trimmed_text(a->text.data, a->settled).count > job->most_bytes;
    a->is_cut = !is_stopped && (event.is_last || is_long);
    *ends = a->is_done = is_stopped || a->is_cut;
    if (a->is_done)
        a->settled = a->text.count, p->done++;
    if (job->on_text && a->settled > streamed &&
        !job->on_text(a->text.data + streamed, (size_t)(a->settled - streamed), job->text_user))
        return FAIL(error, ORTHIC_INTERRUPTED, "stopped");
    return deliver_in_order(p, error);
}

static void report_progress(const progress *p) {
    emit(p->job->callbacks,
         (orthic_event){.kind = ORTHIC_EVENT_GENERATION,
                        .step = p->done,
                        .total_steps = p->job->count,
                        .tokens_per_second =
                            (double)p->tokens / fmax(1e-9, system_seconds() - p->started)});
}

static orthic_status before_step(void *user, orthic_error *error) {
    const progress *p = user;
    report_progress(p);
    return check_stop(p->job->callbacks, error);
}

orthic_status answers_generate(const answer_job *job, orthic_error *error) {
    progress p = {.job = job,
                  .answers = calloc((size_t)job->count + 1, sizeof *p.answers),
                  .started = system_seconds()};
    if (!p.answers)
        return OUT_OF_MEMORY(error, job->count * (int64_t)sizeof *p.answers, "the answers");
    const orthic_status status = decode(job->model,
                                        &(decoding_job){.prompts = job->prompts,
                                                        .count = job->count,
                                                        .streams = job->streams,
                                                        .vocab_size = job->codec->vocab_size,
                                                        .sampling = &job->sampling,
                                                        .slides = job->slides,
                                                        .on_token = take_token,
                                                        .on_step = before_step,
                                                        .user = &p},
                                        error);
    if (status == ORTHIC_OK && job->count > 0)
        report_progress(&p);
    for (int64_t i = 0; i < job->count; i++) {
        free(p.answers[i].text.data);
        codec_stream_free(&p.answers[i].stream);
    }
    free(p.answers);
    return status;
}
