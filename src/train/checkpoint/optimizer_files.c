#include "train/checkpoint/optimizer_files.h"

#include <stdlib.h>

#include "files/files.h"

#define FIRST_MOMENTUM_FILE "momentum-0-of-"

static path_text momentum_path(const char *folder, int rank, int ranks) {
    char name[64];
    snprintf(name, sizeof name, "momentum-%d-of-%d.safetensors", rank, ranks);
    return path_join(folder, name);
}

static bool differs_by_rank(const state_tensor *state) {
    return state->is_replicated && state->is_momentum;
}

/* What rank 0 asks the other ranks for, while it saves. */
typedef struct {
    int64_t index;  /* among the state's tensors, or -1 for nothing more */
    int64_t holder; /* of a momentum that differs by rank; else EVERY_RANK */
} state_request;

/* Brings a tensor to the first rank, and returns where it is there. */
static const void *collect(const sharded_state *s, state_request request) {
    const rank_group *ranks = s->ranks;
    state_tensor state = s->optimizer->state[request.index];
    if (state.is_replicated)
        state.owner = (int)max_i64(0, request.holder), state.is_replicated = false;
    if (state.owner == 0)
        return state.whole.tensor.data;
    const int64_t size = dtype_bytes(state.whole.tensor.dtype);
    for (int rank = 0; rank < ranks->count; rank++) {
        const rank_part part = state_part(&state, rank, ranks->count);
        char *place =
            is_first(ranks) ? (char *)s->staging + part.first * size : state.whole.tensor.data;
        if (rank == 0 && is_first(ranks))
            memcpy(place, state.whole.tensor.data, (size_t)(part.count * size));
        else if (rank > 0 && (rank == ranks->rank || is_first(ranks)))
            ranks_send_receive(ranks, rank, 0, place, part.count * size);
    }
    return s->staging;
}

void optimizer_send_state(const sharded_state *s) {
    for (;;) {
        state_request request = {.index = -1};
        ranks_broadcast(s->ranks, &request, sizeof request);
        if (request.index < 0)
            return;
        collect(s, request);
    }
}

void optimizer_end_save(const sharded_state *s) {
    ranks_broadcast(s->ranks, &(state_request){.index = -1}, sizeof(state_request));
}

typedef struct {
    const sharded_state *sharded;
    int holder; /* as in a request */
} state_file;

static const named_tensor *describe_state(void *user, int64_t index) {
    const state_file *file = user;
    const state_tensor *state = &file->sharded->optimizer->state[index];
    return differs_by_rank(state) == (file->holder != EVERY_RANK) ? &state->whole : NULL;
}

static const void *fetch_state(void *user, int64_t index) {
    const state_file *file = user;
    state_request request = {.index = index, .holder = file->holder};
    ranks_broadcast(file->sharded->ranks, &request, sizeof request);
    return collect(file->sharded, request);
}

orthic_status optimizer_save(const char *folder, const sharded_state *s, orthic_error *error) {
    const int holders = s->optimizer->replicated.count > 0 ? s->ranks->count : 0;
    for (state_file file = {.sharded = s, .holder = EVERY_RANK}; file.holder < holders;
         file.holder++) {
        const path_text path = file.holder == EVERY_RANK
                                   ? path_join(folder, OPTIMIZER_FILE)
                                   : momentum_path(folder, file.holder, holders);
        TRY(safetensors_save_from(path.text,
                                  &(tensor_source){.count = s->optimizer->state_count,
                                                   .describe = describe_state,
                                                   .fetch = fetch_state,
                                                   .user = &file},
                                  error));
    }
    return ORTHIC_OK;
}

/* Reads the whole tensor, for the file's checksum, and keeps this rank's part. */
static orthic_status take_state(safetensors_file *file, const sharded_state *s,
                                const state_tensor *state, orthic_error *error) {
    const rank_part part = state->held;
    const int64_t size = dtype_bytes(state->whole.tensor.dtype);
    if (part.count == tensor_count(&state->whole.tensor))
        return safetensors_take(file, &state->whole, error);
    named_tensor spare = state->whole;
    spare.tensor.data = s->staging;
    TRY(safetensors_take(file, &spare, error));
    memcpy(state->whole.tensor.data, (char *)s->staging + part.first * size,
           (size_t)(part.count * size));
    return ORTHIC_OK;
}

/* The momenta that optimizer.safetensors lacks lie in the files of `holders` ranks. */
typedef struct {
    const char *folder;
    const sharded_state *sharded;
    int holders;
    bool *is_per_rank; /* by the state's tensors */
} state_reading;

static orthic_status count_holders(const char *folder, const char *name, void *holders,
                                   orthic_error *error) {
    (void)folder, (void)error;
    if (strncmp(name, FIRST_MOMENTUM_FILE, strlen(FIRST_MOMENTUM_FILE)) == 0)
        *(int *)holders = (int)min_i64(
            INT32_MAX, max_i64(0, strtol(name + strlen(FIRST_MOMENTUM_FILE), NULL, 10)));
    return ORTHIC_OK;
}

static orthic_status read_common(const state_reading *r, safetensors_file *file,
                                 orthic_error *error) {
    for (int64_t i = 0; i < r->sharded->optimizer->state_count; i++) {
        const state_tensor *state = &r->sharded->optimizer->state[i];
        r->is_per_rank[i] = r->holders > 0 && state->is_momentum && state->owner != EVERY_RANK &&
                            !json_object_get(file->header, state->whole.name);
        if (!r->is_per_rank[i])
            TRY(take_state(file, r->sharded, state, error));
    }
    return safetensors_finish(file, NULL, error);
}

/* Adds the file's momenta to the sums, and stores the mean of the `terms` so far as the state. */
static orthic_status read_momenta(const state_reading *r, safetensors_file *file, int terms,
                                  orthic_error *error) {
    const sharded_state *s = r->sharded;
    for (int64_t i = 0; i < s->optimizer->state_count; i++) {
        const state_tensor *state = &s->optimizer->state[i];
        if (!r->is_per_rank[i])
            continue;
        named_tensor term = state->whole;
        term.tensor.dtype = ORTHIC_FLOAT32, term.tensor.data = s->staging;
        TRY(safetensors_take(file, &term, error));
        const int64_t count = state->held.count;
        float *sum = s->sums + state->offset;
        for (int64_t j = 0; j < count; j++) {
            sum[j] = terms == 1 ? s->staging[j] : sum[j] + s->staging[j];
            s->staging[j] = sum[j] / (float)terms;
        }
        tensor_store(&state->whole.tensor, 0, count, s->staging);
    }
    return safetensors_finish(file, NULL, error);
}

static orthic_status read_file(const state_reading *r, int holder, int terms, orthic_error *error) {
    const path_text path = holder == EVERY_RANK ? path_join(r->folder, OPTIMIZER_FILE)
                                                : momentum_path(r->folder, holder, r->holders);
    safetensors_file file;
    orthic_status status = safetensors_open(path.text, &file, error);
    if (status == ORTHIC_OK)
        status = holder == EVERY_RANK ? read_common(r, &file, error)
                                      : read_momenta(r, &file, terms, error);
    safetensors_close(&file);
    return status;
}

static orthic_status read_files(state_reading *r, orthic_error *error) {
    const rank_group *ranks = r->sharded->ranks;
    TRY(folder_visit(r->folder, count_holders, &r->holders, error));
    TRY(read_file(r, EVERY_RANK, 0, error));
    if (r->holders == ranks->count && r->sharded->optimizer->replicated.count > 0)
        return read_file(r, ranks->rank, 1, error);
    for (int holder = 0; holder < r->holders; holder++)
        TRY(read_file(r, holder, holder + 1, error));
    return ORTHIC_OK;
}

orthic_status optimizer_load(const char *folder, const sharded_state *s, orthic_error *error) {
    state_reading reading = {.folder = folder,
                             .sharded = s,
                             .is_per_rank =
                                 calloc((size_t)s->optimizer->state_count, sizeof(bool))};
    const orthic_status status =
        reading.is_per_rank ? read_files(&reading, error)
                            : FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", folder);
    free(reading.is_per_rank);
    return status;
}
