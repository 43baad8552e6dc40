#include "data/windows.h"

#include "ops/head/head_loss.h"

orthic_status batch_fill_window(const corpus *data, int64_t vocab_size, int64_t start,
                                int64_t count, const token_batch *batch, int64_t sequence,
                                orthic_error *error) {
    int32_t *inputs = batch->inputs + batch->cu_seqlens[sequence],
            *targets = batch->targets + batch->cu_seqlens[sequence];
    for (int64_t i = count; i < batch_length(batch, sequence); i++)
        inputs[i] = 0, targets[i] = IGNORED_TARGET;
    TRY(corpus_read(data, start, count, vocab_size, inputs, error));
    return corpus_read(data, start + 1, count, vocab_size, targets, error);
}
