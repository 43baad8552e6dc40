/* Finds out what a chat template accepts and how it ends a turn, by rendering small samples. */
#pragma once

#include "data/chat/chat_template.h"

/* Fills in the template's last fields. What a template refuses to render leaves them as zeros.
 * `with_tools` is for a template that is only used where a conversation has tools. */
orthic_status template_probe(chat_template *self, bool with_tools, orthic_error *error);
