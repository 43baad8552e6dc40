/* From a message as data sets write it to the one that chat templates expect. */
#pragma once

#include "data/chat/chat.h"

/* Appends `given`, which has a role and a content, or ShareGPT's from and value. An assistant's
 * message is learned if `may_be_learned`, unless its weight is 0. */
orthic_status chat_add_message(chat *self, const json_t *given, bool may_be_learned,
                               orthic_error *error);

/* The same for a text, which keeps its reference. */
orthic_status chat_add_text(chat *self, const char *role, json_t *text, bool is_learned,
                            orthic_error *error);

/* Gives a new reference to `value` or, for a string, to the JSON that it holds. */
orthic_status json_unwrap(const json_t *value, const char *name, json_t **inner,
                          orthic_error *error);
