/* Windows of a corpus as the sequences of a batch. */
#pragma once

#include "data/corpus.h"
#include "model/batch.h"

/* That sequence predicts the `count` tokens after `start`, and ignores its other places. */
orthic_status batch_fill_window(const corpus *data, int64_t vocab_size, int64_t start,
                                int64_t count, const token_batch *batch, int64_t sequence,
                                orthic_error *error);
