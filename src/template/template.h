/* The subset of Jinja that chat templates use, with transformers' settings, filters and globals. */
#pragma once

#include "files/document.h"

/* Threads may render one at once. */
typedef struct jinja_template jinja_template;

/* A construct that the subset lacks is ORTHIC_BAD_DATA, with its name and line. A filter, test
 * or method that it lacks is refused only by a render that reaches it. */
orthic_status template_parse(const char *source, int64_t count, jinja_template **made,
                             orthic_error *error);
void template_destroy(jinja_template *parsed); /* accepts NULL */

/* `variables` is an object. Replaces what `text` held. raise_exception, a fault that jinja2 would
 * raise, and too many steps, levels or bytes are ORTHIC_BAD_DATA; a failure leaves `text` empty.
 *
 * If `variables` has an integer under "strftime_now_seconds", strftime_now formats that Unix time
 * in UTC, and otherwise the clock's local time. Names are English in every locale. */
orthic_status template_render(const jinja_template *parsed, const json_t *variables,
                              byte_buffer *text, orthic_error *error);
