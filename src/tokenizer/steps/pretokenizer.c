#include "tokenizer/steps/pretokenizer.h"

#include <stdlib.h>
#include <string.h>

#include "files/text.h"

/* GPT-2's, which a ByteLevel step implies. */
#define BYTE_LEVEL_PATTERN \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

static orthic_status read_split(const json_t *json, cutting_step *step, orthic_error *error) {
    static const char *const names[] = {[SPLIT_ISOLATED] = "Isolated",
                                        [SPLIT_REMOVED] = "Removed",
                                        [SPLIT_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
                                        [SPLIT_MERGED_WITH_NEXT] = "MergedWithNext",
                                        [SPLIT_CONTIGUOUS] = "Contiguous"};
    const json_t *behavior = json_object_get(json, "behavior");
    step->is_inverted = json_is_true(json_object_get(json, "invert"));
    for (int i = 0; i < COUNT_OF(names); i++)
        if (json_is_text(behavior, names[i])) {
            step->behavior = (split_behavior)i;
            return pattern_read(json_object_get(json, "pattern"), &step->pattern, error);
        }
    return FAIL(error, ORTHIC_BAD_DATA,
                "its pre_tokenizer has a Split with the unknown behavior %s",
                json_describe(behavior).text);
}

static orthic_status read_metaspace(const json_t *json, cutting_step *step, orthic_error *error) {
    step->is_metaspace = true, step->behavior = SPLIT_MERGED_WITH_NEXT;
    TRY(step_read_character(json, "replacement", &step->space, error));
    TRY(step_read_scheme(json, &step->scheme, error));
    return json_is_false(json_object_get(json, "split"))
               ? ORTHIC_OK
               : buffer_append(&step->pattern.literal, step->space.data, step->space.count, error);
}

static orthic_status read_step(const json_t *json, void *user, orthic_error *error) {
    pretokenizer *cutter = user;
    const json_t *type = json_object_get(json, "type");
    if (cutter->is_byte_level)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its pre_tokenizer has %s after ByteLevel, which is not supported",
                    json_describe(type).text);
    cutting_step *step = &cutter->steps[cutter->count++];
    step->pattern.follows_release_0_1 = cutter->follows_release_0_1;
    if (json_is_text(type, "Split"))
        return read_split(json, step, error);
    if (json_is_text(type, "Metaspace"))
        return read_metaspace(json, step, error);
    if (json_is_text(type, "Digits"))
        return pattern_compile(json_is_true(json_object_get(json, "individual_digits")) ? "\\p{N}"
                                                                                        : "\\p{N}+",
                               &step->pattern, error);
    if (!json_is_text(type, "ByteLevel"))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its pre_tokenizer has %s; only Split, Digits, Metaspace and ByteLevel are "
                    "supported",
                    json_describe(type).text);
    cutter->is_byte_level = true;
    cutter->adds_space = json_is_true(json_object_get(json, "add_prefix_space"));
    if (cutter->adds_space)
        TRY(buffer_append_text(&step->space, " ", error));
    if (!json_is_false(json_object_get(json, "use_regex")))
        return pattern_compile(BYTE_LEVEL_PATTERN, &step->pattern, error);
    cutter->count -= !cutter->adds_space; /* nothing is left for it to do */
    return ORTHIC_OK;
}

orthic_status pretokenizer_read(const json_t *json, bool follows_release_0_1, pretokenizer *cutter,
                                orthic_error *error) {
    *cutter = (pretokenizer){.follows_release_0_1 = follows_release_0_1};
    return steps_visit(json, "pretokenizers", read_step, cutter, error);
}

void pretokenizer_free(pretokenizer *cutter) {
    for (int i = 0; i < cutter->count; i++) {
        pattern_free(&cutter->steps[i].pattern);
        free(cutter->steps[i].space.data);
    }
}

typedef struct {
    const pretokenizer *cutter;
    step_memory *memory;
    word_function *on_word;
    void *user;
    orthic_error *error;
} cutting;

static bool needs_prefix(const cutting_step *step, const text_part *part) {
    const bool has_one = *part->text == ' ' ||
                         (part->count >= step->space.count &&
                          memcmp(part->text, step->space.data, (size_t)step->space.count) == 0);
    return !has_one &&
           (!step->is_metaspace || (step->scheme == PREPEND_ALWAYS && !part->is_continued) ||
            (step->scheme == PREPEND_FIRST && part->head > 0));
}

static orthic_status write_spaces(const cutting *c, int index, text_part *part) {
    const cutting_step *step = &c->cutter->steps[index];
    rewriter *w = &c->memory->of_step[index];
    rewrite_start(w, part);
    if (needs_prefix(step, part))
        TRY(rewrite_prepend(w, &step->space, c->error));
    if (step->is_metaspace)
        TRY(rewrite_matches(w, &(text_pattern){.literal = {.data = (char[]){" "}, .count = 1}},
                            &c->memory->match, &step->space, c->error));
    return rewrite_finish(w, part, c->error);
}

static orthic_status cut(const cutting *c, int index, const text_part *given);

/* Hands [start, end) of a part on to the step after `index`. */
static inline orthic_status hand_on(const cutting *c, int index, const text_part *part,
                                    int64_t start, int64_t end) {
    if (start == end)
        return ORTHIC_OK;
    const text_part piece = part_slice(part, start, end);
    return index + 1 == c->cutter->count ? c->on_word(&piece, c->user, c->error)
                                         : cut(c, index + 1, &piece);
}

/* Each match and each gap is a piece, inverted or not. */
static orthic_status isolate(const cutting *c, int index, const text_part *part, matcher *m) {
    for (int64_t done = 0;; done = m->end) {
        TRY(matcher_next(m, c->error));
        if (!m->is_found)
            return hand_on(c, index, part, done, part->count);
        TRY(hand_on(c, index, part, done, m->start));
        TRY(hand_on(c, index, part, m->start, m->end));
    }
}

/* In the other behaviors, a piece may grow by the next match or gap. */
typedef struct {
    int index; /* of the step */
    const text_part *part;
    int64_t start, end;
    bool is_delimiter; /* the last match or gap in it is */
} open_piece;

static orthic_status close_piece(const cutting *c, open_piece *p) {
    if (!p->is_delimiter || c->cutter->steps[p->index].behavior != SPLIT_REMOVED)
        TRY(hand_on(c, p->index, p->part, p->start, p->end));
    p->start = p->end;
    return ORTHIC_OK;
}

static orthic_status extend(const cutting *c, open_piece *p, int64_t end, bool is_match) {
    const cutting_step *step = &c->cutter->steps[p->index];
    const bool before = p->is_delimiter, now = is_match != step->is_inverted;
    const bool joins = step->behavior == SPLIT_CONTIGUOUS             ? before == now
                       : step->behavior == SPLIT_MERGED_WITH_PREVIOUS ? now && !before
                       : step->behavior == SPLIT_MERGED_WITH_NEXT     ? before && !now
                                                                      : false;
    if (!joins)
        TRY(close_piece(c, p));
    p->end = end, p->is_delimiter = now;
    return ORTHIC_OK;
}

static orthic_status cut(const cutting *c, int index, const text_part *given) {
    const cutting_step *step = &c->cutter->steps[index];
    text_part part = *given;
    if (step->space.data)
        TRY(write_spaces(c, index, &part));
    matcher m = {.pattern = &step->pattern,
                 .data = &c->memory->match,
                 .text = part.text,
                 .count = part.count};
    if (step->behavior == SPLIT_ISOLATED)
        return isolate(c, index, &part, &m);
    open_piece p = {.index = index, .part = &part};
    do {
        TRY(matcher_next(&m, c->error));
        const int64_t gap_end = m.is_found ? m.start : m.count;
        if (gap_end > p.end)
            TRY(extend(c, &p, gap_end, false));
        if (m.is_found)
            TRY(extend(c, &p, m.end, true));
    } while (m.is_found);
    return close_piece(c, &p);
}

orthic_status pretokenizer_cut(const pretokenizer *cutter, step_memory *memory,
                               const text_part *part, word_function *on_word, void *user,
                               orthic_error *error) {
    const cutting c = {
        .cutter = cutter, .memory = memory, .on_word = on_word, .user = user, .error = error};
    for (int64_t done = 0; done < part->count;) {
        const int64_t valid = utf8_valid_length(part->text + done, part->count - done);
        text_part piece = part_slice(part, done, done + max_i64(valid, 1));
        piece.is_continued |= done > 0;
        TRY(valid > 0 && cutter->count > 0 ? cut(&c, 0, &piece) : on_word(&piece, user, error));
        done += piece.count;
    }
    return ORTHIC_OK;
}
