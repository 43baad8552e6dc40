/* Code points, and what Python knows of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* These two stay within the bounds even if the text is not UTF-8. */
uint32_t next_code_point(const char **at, const char *end);
uint32_t previous_code_point(const char *start, const char **at);
int64_t code_point_count(const char *text, int64_t count);

bool unicode_is_space(uint32_t code);
bool unicode_ends_line(uint32_t code);
bool unicode_is_assigned(uint32_t code);
bool unicode_is_printable(uint32_t code); /* of one that is assigned */

typedef enum { LOWER_CASE, UPPER_CASE, TITLE_CASE } letter_case;

/* False if the result is several code points, depends on the neighbours, or is a title case of its
 * own. */
bool unicode_change_case(uint32_t *code, letter_case to);
