/* Draws the conversations that are held out. */
#pragma once

#include "data/conversations/conversation_list.h"

enum { MAX_DRAWN_ROWS = 1000 };

/* Moves a tenth of `train`, which has at least two, to the end of `held_out`: at least one, and at
 * most MAX_DRAWN_ROWS. An answer that several share keeps a row in `train`. If most rows share
 * theirs, the answers are labels, and each of them keeps one. */
orthic_status held_out_draw(conversation_list *train, uint64_t seed, conversation_list *held_out,
                            orthic_error *error);
