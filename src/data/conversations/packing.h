/* Packs conversations into batches without padding. Those that start alike share their prefix, also
 * if they take several batches. Only the rows in the loss are output rows. */
#pragma once

#include "data/conversations/conversation_list.h"
#include "model/transformer.h"

/* The tokens that the model reads: those before its last one in the loss. */
int64_t conversation_rows(const conversation *c);

/* What the room for a batch depends on, in rows. */
typedef struct {
    int64_t longest;
    int64_t shared, rest; /* a typical conversation's shared prefix, and its remainder */
    int64_t most_shared;  /* the longest prefix that two of a sample have in common */
} length_profile;

/* `other`, the held-out list, only affects `longest`. */
length_profile conversations_profile(const conversation_list *list, const conversation_list *other);

/* The upper limits of one batch. */
typedef struct {
    int64_t conversations, sequences, rows, prefix_rows, kept_rows;
    bool keeps_rows_apart; /* no prefixes and no output rows: see model_keeps_rows_apart */
} pack_limits;

/* About `tokens` rows, or more if the longest conversation or a long prefix needs them, or if
 * a typical batch just fits. */
pack_limits pack_limits_for(length_profile profile, int64_t conversations, int64_t tokens,
                            bool keeps_rows_apart);

static inline transformer_request request_for_packer(const model_config *config,
                                                     transformer_use use, pack_limits limits) {
    return (transformer_request){.config = config,
                                 .use = use,
                                 .sequences = limits.sequences,
                                 .rows = limits.rows,
                                 .prefix_rows = limits.prefix_rows,
                                 .kept_rows = limits.kept_rows,
                                 .selects_outputs = !limits.keeps_rows_apart};
}

typedef struct {
    pack_limits limits;
    conversation *queue; /* [limits.conversations] */
    int64_t queued, packed;
    int64_t group_end, group_prefix; /* of the conversations whose prefix is handed on */
    token_batch batch;
} conversation_packer;

conversation_packer packer_lay_out(arena *memory, pack_limits limits);

/* Queue up to limits.conversations, and then take batches while any are left. One transformer must
 * run all of them, in order. */
static inline void packer_clear(conversation_packer *packer) {
    packer->queued = packer->packed = packer->group_end = 0;
}
void packer_add(conversation_packer *packer, conversation added);
static inline bool packer_has_more(const conversation_packer *packer) {
    return packer->packed < packer->queued;
}
const token_batch *packer_next(conversation_packer *packer);
