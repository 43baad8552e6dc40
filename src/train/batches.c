#include "train/batches.h"

#include "base/random.h"

static int64_t largest_offset(const corpus *data, int64_t length) {
    return min_i64(length - 1, data->train_count - 1 - length);
}

int64_t sequences_per_epoch(const corpus *data, int64_t length) {
    return (data->train_count - 1 - largest_offset(data, length)) / length;
}

int64_t steps_per_epoch(const corpus *data, const run_settings *s) {
    return ceil_div(sequences_per_epoch(data, s->sequence_length), s->batch_size);
}

int64_t sequence_start(const corpus *data, int64_t length, uint64_t seed, int64_t index) {
    const int64_t count = sequences_per_epoch(data, length);
    const uint64_t key = random_key(seed, RANDOM_DATA_ORDER, (uint64_t)(index / count));
    const uint64_t offset = random_bits(key, 0) % (uint64_t)(largest_offset(data, length) + 1);
    return (int64_t)offset + random_shuffle(random_bits(key, 1), count, index % count) * length;
}

orthic_status batch_fill(const corpus *data, int64_t vocab_size, uint64_t seed, int64_t first,
                         const token_batch *batch, orthic_error *error) {
    const int64_t length = batch_length(batch, 0);
    for (int64_t i = 0; i < batch->sequences; i++)
        TRY(batch_fill_window(data, vocab_size, sequence_start(data, length, seed, first + i),
                              length, batch, i, error));
    return ORTHIC_OK;
}

conversation_draw draw_conversations(const conversation_list *list, const run_settings *s,
                                     int64_t step) {
    const int64_t count = conversation_count(list), steps = ceil_div(count, s->batch_size),
                  place = step % steps, first = count * place / steps;
    return (conversation_draw){
        .list = list,
        .key = random_key((uint64_t)s->seed, RANDOM_DATA_ORDER, (uint64_t)(step / steps)),
        .first = first,
        .count = count * (place + 1) / steps - first};
}

conversation drawn_conversation(const conversation_draw *draw, int64_t index) {
    return conversation_at(
        draw->list, random_shuffle(draw->key, conversation_count(draw->list), draw->first + index));
}
