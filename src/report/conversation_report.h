/* Tells the user what conversations were read, and how they are written. */
#pragma once

#include "data/conversations/conversation_set.h"

/* Also reports the set's files, as data_report does for text. */
void conversations_describe(const conversation_set *set, const orthic_callbacks *callbacks);
