/* Whether data holds conversations, when no setting says so. */
#pragma once

#include "data/selection.h"

/* Judges by the first row that has the text field or a known form. Data that cannot be read holds
 * none, and neither does a pipe: reading it as text then says what is wrong. */
orthic_status data_holds_conversations(const char *path, const char *own_folder,
                                       const text_rules *rules, data_purpose purpose, bool *found,
                                       orthic_error *error);
