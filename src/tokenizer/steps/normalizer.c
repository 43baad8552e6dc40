#include "tokenizer/steps/normalizer.h"

#include <stdlib.h>

#include "tokenizer/steps/nfc.h"
#include "tokenizer/steps/step_json.h"

static orthic_status read_kind(const json_t *json, normalizer_step *step, orthic_error *error) {
    const json_t *type = json_object_get(json, "type");
    if (json_is_text(type, "Prepend")) {
        step->kind = NORMALIZE_PREPEND;
        return step_read_text(json, "prepend", &step->content, error);
    }
    if (json_is_text(type, "Replace")) {
        step->kind = NORMALIZE_REPLACE;
        TRY(pattern_read(json_object_get(json, "pattern"), &step->pattern, error));
        return step_read_text(json, "content", &step->content, error);
    }
    step->kind = NORMALIZE_NFC;
    return json_is_text(type, "NFC")
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA,
                      "its normalizer has %s; only NFC, Prepend and Replace are supported",
                      json_describe(type).text);
}

static orthic_status read_step(const json_t *json, void *user, orthic_error *error) {
    text_normalizer *self = user;
    normalizer_step *step = &self->steps[self->count++];
    TRY(read_kind(json, step, error));
    return step_check_growth(&step->pattern, &step->content, &self->growth, error);
}

orthic_status normalizer_read(const json_t *json, text_normalizer *made, orthic_error *error) {
    *made = (text_normalizer){0};
    return steps_visit(json, "normalizers", read_step, made, error);
}

void normalizer_free(text_normalizer *self) {
    for (int i = 0; i < self->count; i++) {
        pattern_free(&self->steps[i].pattern);
        free(self->steps[i].content.data);
    }
}

orthic_status normalizer_apply(const text_normalizer *self, step_memory *memory, text_part *part,
                               orthic_error *error) {
    for (int i = 0; i < self->count && part->count > 0; i++) {
        const normalizer_step *step = &self->steps[i];
        rewriter *w = &memory->of_step[i];
        rewrite_start(w, part);
        if (step->kind == NORMALIZE_NFC)
            TRY(nfc_rewrite(w, &memory->work, error));
        else if (step->kind == NORMALIZE_REPLACE)
            TRY(rewrite_matches(w, &step->pattern, &memory->match, &step->content, error));
        else if (!part->is_continued)
            TRY(rewrite_prepend(w, &step->content, error));
        TRY(rewrite_finish(w, part, error));
    }
    return ORTHIC_OK;
}
