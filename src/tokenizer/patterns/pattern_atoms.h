/* The parts of an Oniguruma pattern that match one character, rewritten for PCRE2. */
#pragma once

#include "files/files.h"

/* Unicode's White_Space, for use in brackets. PCRE2's own \s has U+180E too. */
#define PATTERN_SPACES "\\t-\\r\\x{85}\\p{Z}"
/* Oniguruma's \w. Outside of brackets it has six more digits and fractions. */
#define PATTERN_WORD_IN_CLASS "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}"
#define PATTERN_WORD PATTERN_WORD_IN_CLASS "\\x{b2}\\x{b3}\\x{b9}\\x{bc}-\\x{be}"

enum { NO_CHARACTER = -1 };

typedef struct {
    const char *at, *end; /* what is left of the pattern: UTF-8, followed by a zero */
    bool ignores_case;
    byte_buffer *out;
    orthic_error *error;
} pattern_reader;

orthic_status pattern_emit(pattern_reader *r, const char *text);

/* Names the construct from `start` to where the reader is. `detail` may be empty. */
orthic_status pattern_refuse(const pattern_reader *r, const char *start, const char *detail);

/* Moves past `text` if that comes next. */
bool pattern_skip(pattern_reader *r, const char *text);

/* Translates a character, an escape or a class in brackets. `literal` becomes the character, or
 * NO_CHARACTER for a set. */
orthic_status pattern_read_atom(pattern_reader *r, int32_t *literal);

/* Whether Oniguruma, ignoring case, may match these two with one character, as ss with U+00DF. */
bool pattern_pair_folds(int32_t first, int32_t second);

#define PATTERN_FOLDING " while it ignores case"
