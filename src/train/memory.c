#include "train/memory.h"

#include "base/system.h"
#include "threads/parallel.h"

enum { PROGRAM_BYTES = 4 << 20 }; /* code, stacks and the C library */

/* The most that a base's copies may take. The small limit is for a base that matmul_just_in_time
 * can pack, since doing without copies then costs little time. */
#define SMALL_COPY_BYTES ((int64_t)1 << 28)
#define LARGE_COPY_BYTES ((int64_t)3 << 29)

static transformer_request request_for(const trainer *t, int64_t sequences) {
    const transformer_use use = t->state.settings.recompute ? USE_RECOMPUTE : USE_TRAINING;
    if (t->state.has_conversations)
        return request_for_packer(&t->model.config, use, trainer_pack_limits(t, sequences));
    return (transformer_request){.config = &t->model.config,
                                 .use = use,
                                 .sequences = sequences,
                                 .rows = trainer_rows(t, sequences)};
}

static int64_t lay_out(trainer *t, int64_t sequences, void *base) {
    arena memory = {.base = base};
    parameter_table_lay_out(&t->parameters, &memory);
    if (t->state.has_conversations)
        t->packer = packer_lay_out(&memory, trainer_pack_limits(t, sequences));
    else
        t->batch = batch_lay_out(&memory, sequences, t->model.config.sequence_length);
    sync_lay_out(&t->sync, &t->ranks, &t->trained, t->parameters.weights, t->parameters.grads,
                 &memory);
    const optimizer_request request = {.settings = &t->state.settings,
                                       .tensors = &t->trained,
                                       .rank = t->ranks.rank,
                                       .ranks = t->ranks.count,
                                       .weights = t->parameters.weights,
                                       .grads = t->parameters.grads,
                                       .directions = t->sync.factors[DION_DIRECTION],
                                       .factors = t->sync.factors[DION_FACTOR]};
    optimizer_lay_out(&t->optimizer, &request, &memory);
    return memory.used;
}

/* What grows with the number of tensors, which counts for many small experts: their lists, and the
 * header of a stored file while it is read. */
static int64_t bookkeeping_bytes(const trainer *t) {
    const int64_t tensors = t->parameters.tensor_count;
    const int64_t header = t->source.text[0] ? max_i64(tensors, t->optimizer.state_count)
                           : t->init.text[0] ? tensors
                                             : 0;
    return tensors * (int64_t)(sizeof *t->trained.items + sizeof(named_tensor)) +
           header * HEADER_BYTES_PER_TENSOR;
}

static int64_t list_bytes(const conversation_list *list) {
    return list->entries.count + list->tokens.count + list->in_loss.count;
}

static int64_t data_bytes(const trainer *t) {
    return corpus_heap_bytes(&t->data) + list_bytes(&t->conversations.train) +
           list_bytes(&t->conversations.held_out);
}

static int64_t bytes_with(const trainer *t, int64_t sequences) {
    const int threads = t->context->threads;
    trainer sized = *t;
    const int64_t tensors = lay_out(&sized, sequences, NULL);
    const int64_t scratch = optimizer_scratch_bytes(sized.optimizer.scratch, threads);
    const int64_t rest =
        PROGRAM_BYTES + threads * (int64_t)PACK_BYTES + data_bytes(t) + bookkeeping_bytes(&sized);
    const transformer_request request = request_for(t, sequences);
    return size_add(size_add(tensors, size_add(scratch, rest)),
                    transformer_bytes(&request, threads));
}

static int64_t needed_bytes(const trainer *t) { return bytes_with(t, trainer_micro_batch_size(t)); }

static int64_t available_bytes(const trainer *t) {
    return size_add(system_memory_available() / t->ranks.on_this_machine, data_bytes(t));
}

/* Unless base_copies decides, a frozen base gets packed copies only if they are small, and have no
 * more bits than base_weights. */
static bool base_gets_copies(const trainer *t) {
    static const int weight_bits[] = {
        [STORAGE_FP32] = 32, [STORAGE_BF16] = 16, [STORAGE_INT8] = 8, [STORAGE_INT4] = 4};
    const run_settings *s = &t->state.settings;
    if (s->base_copies >= 0)
        return s->base_copies;
    const precision_kind precision = t->model.config.precision;
    const operand_format format =
        microkernel_of(t->context, may_use_int8(precision) ? FORMAT_INT8 : arithmetic_of(precision))
            ->format;
    const int copy_bits = format == FORMAT_FLOAT32 ? 32 : format == FORMAT_INT8 ? 8 : 16;
    const bool packs_just_in_time =
        format == FORMAT_INT8 && s->base_weights >= STORAGE_INT8 && s->n_expert == 0;
    return copy_bits <= weight_bits[s->base_weights] &&
           t->packed_bytes <= (packs_just_in_time ? SMALL_COPY_BYTES : LARGE_COPY_BYTES);
}

/* The copies only save time, so they are made only where half of the memory stays free, unless they
 * are asked for, and not for a run that recomputes to save memory. */
void trainer_plan_packing(trainer *t) {
    const model_config *c = &t->model.config;
    const int64_t sequences = trainer_micro_batch_size(t),
                  micro_batches =
                      micro_batch_count(&t->ranks, t->state.settings.batch_size, sequences);
    t->packing = (packing_request){.config = c,
                                   .of_trainable =
                                       !t->state.settings.recompute &&
                                       packing_pays(c, micro_batches, trainer_rows(t, sequences)),
                                   .selects_outputs = request_for(t, sequences).selects_outputs};
    t->packed_bytes = packed_weights_bytes(t->context, &t->parameters, t->packing);
    const bool is_asked_for = c->lora.rank > 0 && t->state.settings.base_copies == true;
    if (size_add(needed_bytes(t), t->packed_bytes) > available_bytes(t) / (is_asked_for ? 1 : 2) ||
        (c->lora.rank > 0 && !base_gets_copies(t)))
        t->packed_bytes = 0;
}

int64_t trainer_bytes(const trainer *t) { return size_add(needed_bytes(t), t->packed_bytes); }

orthic_status trainer_check_tensor_count(const trainer *t, orthic_error *error) {
    trainer sized = *t;
    lay_out(&sized, 1, NULL);
    const int64_t count = max_i64(t->parameters.tensor_count, sized.optimizer.state_count);
    if (count <= MAX_STORED_TENSORS)
        return ORTHIC_OK;
    return FAIL(error, ORTHIC_INVALID,
                "a checkpoint of this run would have %s tensors in one file, and at most %s can be "
                "read again; lower n_expert or n_layer",
                count_text(count).text, count_text(MAX_STORED_TENSORS).text);
}

static const char *keys_to_lower(const trainer *t, int64_t available) {
    const model_config *c = &t->model.config;
    const int64_t parameters = model_parameter_count(c);
    if (c->lora.rank > 0 && t->parameters.trainable_size > parameters / 2)
        return "lora_rank";
    if (bytes_with(t, 1) <= available)
        return t->state.has_conversations ? "device_batch_tokens or device_batch_size"
                                          : "device_batch_size";
    if (bytes_with(t, 0) <= available)
        return "device_batch_size and sequence_length";
    if (c->lora.rank > 0)
        return "base_weights, lora_rank or the size of the model";
    if (t->init.text[0])
        return "the size of the model";
    if (2 * model_ngram_rows(c) * c->model_dim > parameters)
        return "ngram_rows or model_dim";
    if (4 * c->vocab_size * c->model_dim > parameters)
        return "vocab_size or model_dim";
    return c->n_expert > 0 ? "n_expert, ffn_dim, model_dim or n_layer" : "model_dim or n_layer";
}

orthic_status trainer_check_memory(const trainer *t, orthic_error *error) {
    const int64_t needed = needed_bytes(t), available = available_bytes(t);
    if (needed <= available)
        return ORTHIC_OK;
    const model_config *c = &t->model.config;
    trainer lean = *t;
    lean.state.settings.recompute = true;
    return FAIL(error, ORTHIC_NO_MEMORY,
                "this run needs %s of memory, and %s is available%s; lower %s%s",
                bytes_text(needed).text, bytes_text(available).text,
                t->ranks.on_this_machine > 1 ? " to each rank of this machine" : "",
                keys_to_lower(t, available),
                needed_bytes(&lean) <= available       ? ", or set recompute"
                : t->init.text[0] && c->lora.rank == 0 ? ", or train an adapter with lora_rank"
                                                       : "");
}

orthic_status trainer_allocate(trainer *t, orthic_error *error) {
    const int64_t sequences = trainer_micro_batch_size(t), bytes = lay_out(t, sequences, NULL);
    t->memory = memory_allocate(bytes);
    if (!t->memory)
        return OUT_OF_MEMORY(error, bytes, "the weights and the optimizer's state");
    parallel_first_touch(t->context, t->memory, bytes);
    lay_out(t, sequences, t->memory);
    const transformer_request request = request_for(t, sequences);
    TRY(transformer_create(t->context, &request, &t->parameters, &t->net, error));
    if (t->packed_bytes > 0)
        TRY(packed_weights_allocate(t->context, &t->parameters, t->packing, error));
    TRY(sync_prepare(t->context, &t->sync, error));
    return optimizer_prepare(t->context, &t->optimizer, error);
}
