#include "files/text.h"
#include "generate/prompts/prompt_sources.h"

enum {
    MAX_LABELS = 256,
    LABEL_BYTES = sizeof(((orthic_confusion *)0)->expected) - 1,
    /* An answer may go on so far past the longest expected one, so that a confusion shows it. */
    SPARE_BYTES = 8,
};

typedef struct {
    prompt_set set;
    bool has_labels;
    int64_t cut;          /* answers that could still have become the expected one */
    byte_buffer mistakes; /* orthic_confusion, one for each wrong row */
    orthic_matches result;
    orthic_error error;
} scoring;

static bool is_same(text_span a, text_span b) {
    return a.count == b.count && memcmp(a.start, b.start, (size_t)a.count) == 0;
}

/* Whether the expected answers look like class labels: short, few, and not all different. */
static bool are_labels(const prompt_set *set) {
    text_span labels[MAX_LABELS];
    int64_t count = 0;
    for (int64_t row = 0; row < set->count; row++) {
        const text_span expected = prompt_set_text(set, row);
        int64_t i = 0;
        while (i < count && !is_same(labels[i], expected))
            i++;
        if (i == MAX_LABELS || expected.count > LABEL_BYTES)
            return false;
        labels[i] = expected, count += i == count;
    }
    return count < set->count;
}

static void copy_label(text_span text, char *to) {
    memcpy(to, text.start, (size_t)utf8_valid_length(text.start, min_i64(text.count, LABEL_BYTES)));
}

static orthic_status compare(void *user, orthic_answer answer, orthic_error *error) {
    scoring *s = user;
    const text_span expected = prompt_set_text(&s->set, answer.index),
                    given = trimmed_text(answer.text, (int64_t)answer.bytes);
    const bool matches = !answer.is_cut && is_same(expected, given);
    s->cut += answer.is_cut && given.count <= expected.count &&
              memcmp(given.start, expected.start, (size_t)given.count) == 0;
    s->result.rows++, s->result.matches += matches;
    if (matches || !s->has_labels)
        return ORTHIC_OK;
    orthic_confusion mistake = {.count = 1};
    copy_label(expected, mistake.expected);
    copy_label(given, mistake.answer);
    return buffer_append(&s->mistakes, &mistake, sizeof mistake, error);
}

static int by_labels(const void *a, const void *b) {
    return memcmp(a, b, offsetof(orthic_confusion, count));
}

static int by_count(const void *a, const void *b) {
    const int64_t more =
        ((const orthic_confusion *)b)->count - ((const orthic_confusion *)a)->count;
    return more ? (more > 0) - (more < 0) : by_labels(a, b);
}

static void list_confusions(scoring *s) {
    orthic_confusion *all = (orthic_confusion *)s->mistakes.data;
    const size_t count = (size_t)s->mistakes.count / sizeof *all;
    if (count == 0)
        return;
    qsort(all, count, sizeof *all, by_labels);
    size_t last = 0;
    for (size_t i = 1; i < count; i++)
        if (by_labels(&all[last], &all[i]) == 0)
            all[last].count++;
        else
            all[++last] = all[i];
    qsort(all, last + 1, sizeof *all, by_count);
    s->result.confusion_count = min_i64((int64_t)last + 1, ORTHIC_MAX_CONFUSIONS);
    memcpy(s->result.confusions, all, (size_t)s->result.confusion_count * sizeof *all);
}

static orthic_status match_all(scoring *s, const char *data) {
    TRY(prompts_read_files(&s->set, data, &s->error));
    if (*s->set.too_long.message)
        return FAIL(&s->error, ORTHIC_BAD_DATA, "%s", s->set.too_long.message);
    answer_job job = prompt_set_job(&s->set);
    for (int64_t row = 0; row < job.count; row++)
        job.most_bytes = max_i64(job.most_bytes, prompt_set_text(&s->set, row).count + SPARE_BYTES);
    /* White space has no limit in bytes. */
    job.sampling.tokens = min_i64(job.sampling.tokens, job.most_bytes + SPARE_BYTES);
    job.on_answer = compare, job.answer_user = s;
    s->has_labels = are_labels(&s->set);
    TRY(answers_generate(&job, &s->error));
    prompt_set_warn(&s->set, s->cut);
    list_confusions(s);
    return ORTHIC_OK;
}

orthic_status orthic_model_exact_match(orthic_model *model, const char *data,
                                       const orthic_generate_options *options,
                                       const orthic_callbacks *callbacks, orthic_matches *matches,
                                       orthic_error *error) {
    if (!matches)
        return FAIL(error, ORTHIC_INVALID, "matches is NULL");
    scoring s = {0};
    orthic_status status = prompt_set_open(model, options, callbacks, true, &s.set, &s.error);
    if (status == ORTHIC_OK)
        status = match_all(&s, data);
    *matches = s.result;
    prompt_set_close(&s.set);
    free(s.mistakes.data);
    return status == ORTHIC_OK ? status : FAIL(error, status, "%s", s.error.message);
}
