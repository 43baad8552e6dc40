/* The package `tokenizers` reads patterns with Oniguruma, and Orthic with PCRE2. */
#pragma once

#include "files/files.h"

/* Appends a pattern for PCRE2_UTF that matches what Oniguruma's would, or refuses a construct by
 * name. Nothing is passed on unread. `pattern` is UTF-8. */
orthic_status pattern_translate(const byte_buffer *pattern, byte_buffer *out, orthic_error *error);

/* As release 0.1 did, for the patterns that it accepted: only \s and \S change. */
orthic_status pattern_translate_as_0_1(const byte_buffer *pattern, byte_buffer *out,
                                       orthic_error *error);
