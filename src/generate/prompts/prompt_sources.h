/* Fills a set from files, or from rows in memory. Unless bad rows are skipped, one is refused, but
 * one that is too long only ends the reading: the set's `too_long` then has the cause. */
#pragma once

#include "generate/prompts/prompt_set.h"

orthic_status prompts_read_files(prompt_set *set, const char *path, orthic_error *error);
orthic_status prompts_read_rows(prompt_set *set, const char *const *rows, int64_t count,
                                orthic_error *error);
