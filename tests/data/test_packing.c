/* Packed conversations against the same ones taken whole, one at a time. */
#include <string.h>

#include "data/conversations/packing.h"
#include "model/objective.h"
#include "support/models.h"
#include "train/batches.h"

enum { LONGEST = 230 };

/* It starts with `shared` tokens of its `family`. Its first answer starts after `prompt`, and has
 * a gap. Two tokens that are not in the loss come last. */
typedef struct {
    int family, shared, prompt, length;
} row_shape;

static const row_shape rows[] = {{1, 70, 75, 228}, {2, 9, 9, 30},    {1, 70, 140, 200},
                                 {1, 70, 72, 85},  {1, 70, 71, 80},  {3, 0, 1, 5},
                                 {2, 9, 20, 100},  {1, 70, 90, 160}, {1, 70, 200, 220},
                                 {2, 9, 12, 17},   {4, 40, 20, 44},  {4, 40, 20, 50}};
enum { ROWS = COUNT_OF(rows) };

static conversation_list list_of_rows(void) {
    conversation_entry *entries = guarded_bytes(ROWS * sizeof *entries);
    int32_t *tokens = guarded_bytes(sizeof *tokens * ROWS * LONGEST);
    uint8_t *in_loss = guarded_bytes((int64_t)ROWS * LONGEST);
    for (int r = 0, at = 0; r < ROWS; r++) {
        entries[r] = (conversation_entry){.start = at, .length = rows[r].length};
        for (int i = 0; i < rows[r].length; i++, at++) {
            tokens[at] = (i < rows[r].shared ? rows[r].family + i * i : 11 * r + 7 + i * i) % VOCAB;
            in_loss[at] = i >= rows[r].prompt && i < rows[r].length - 2 && i != rows[r].prompt + 4;
            entries[r].loss_count += in_loss[at];
        }
    }
    return (conversation_list){
        .entries = {.data = (char *)entries, .count = ROWS * sizeof *entries},
        .tokens = {.data = (char *)tokens},
        .in_loss = {.data = (char *)in_loss}};
}

typedef struct {
    int64_t tokens, kept_rows;
} packer_room;

/* With the first, the longest row fills a micro-batch, so family 1 takes several. With the second
 * its prefix is too long to be handed on. */
static const packer_room rooms[] = {{1, 70}, {1, 69}, {1000, 70}};

static conversation_packer packer_of(const conversation_list *list, packer_room room, bool apart) {
    length_profile profile = conversations_profile(list, &(conversation_list){0});
    profile.shared = profile.most_shared = 0; /* so that the room decides */
    pack_limits limits = pack_limits_for(profile, ROWS, room.tokens, apart);
    limits.kept_rows = apart ? 0 : room.kept_rows;
    arena size = {0};
    packer_lay_out(&size, limits);
    conversation_packer packer = packer_lay_out(&(arena){.base = guarded_bytes(size.used)}, limits);
    for (int64_t i = 0; i < ROWS; i++)
        packer_add(&packer, conversation_at(list, i));
    return packer;
}

typedef struct {
    const float *grads;
    double loss, no_grad_loss;
} outcome;

static outcome run_packed(orthic_context *on, const model_config *config,
                          const parameter_table *table, packer_room room, transformer_use use) {
    const conversation_list list = list_of_rows();
    conversation_packer packer = packer_of(&list, room, config->n_expert > 0);
    const transformer_request request = request_for_packer(config, use, packer.limits);
    transformer *net;
    double loss = 0, no_grad_loss = 0;
    assert_ok(transformer_create(on, &request, table, &net, &error));
    for (bool adds = false; packer_has_more(&packer); adds = true)
        loss += run_step(net, packer_next(&packer), 0.01f, (backward_options){.accumulate = adds});
    for (packer = packer_of(&list, room, config->n_expert > 0); packer_has_more(&packer);) {
        const token_batch *batch = packer_next(&packer);
        const transformer_output output = transformer_forward_no_grad(net, batch);
        no_grad_loss += cross_entropy_loss(&output, batch->targets);
    }
    transformer_destroy(net);
    return (outcome){.grads = copied_floats(table->grads, table->trainable_size),
                     .loss = loss,
                     .no_grad_loss = no_grad_loss};
}

static outcome run_each_alone(const model_config *config, const parameter_table *table) {
    const conversation_list list = list_of_rows();
    double loss = 0;
    for (int64_t r = 0; r < ROWS; r++) {
        const conversation c = conversation_at(&list, r);
        const token_batch batch = packed_batch(&(int64_t){c.length - 1}, 1);
        for (int64_t i = 0; i + 1 < c.length; i++)
            batch.inputs[i] = c.tokens[i],
            batch.targets[i] = c.in_loss[i + 1] ? c.tokens[i + 1] : -1;
        transformer *net = transformer_for(single, config, table, &batch, USE_TRAINING);
        loss += run_step(net, &batch, 0.01f, (backward_options){.accumulate = r > 0});
        transformer_destroy(net);
    }
    return (outcome){.grads = copied_floats(table->grads, table->trainable_size), .loss = loss};
}

static void check_against_whole(model_config config, double tolerance) {
    config.sequence_length = LONGEST, config.max_positions = config.max_positions ? LONGEST : 0;
    config.n_layer = 2;
    parameter_table table = table_of(&config, NULL, NULL);
    const int64_t count = table.trainable_size;
    const outcome whole = run_each_alone(&config, &table);
    for (const packer_room *room = rooms; room < rooms + COUNT_OF(rooms); room++) {
        const outcome packed = run_packed(context, &config, &table, *room, USE_TRAINING),
                      again = run_packed(single, &config, &table, *room, USE_RECOMPUTE);
        assert_near(packed.loss, whole.loss, tolerance * whole.loss);
        assert_near(packed.no_grad_loss, whole.loss, tolerance * whole.loss);
        assert_near(relative_distance(packed.grads, whole.grads, count), 0, tolerance);
        assert_same_bits(packed.grads, again.grads, count);
    }
    parameter_table_destroy(&table);
    release_arrays();
}

TEST(the_gradient_is_that_of_the_whole_conversations) {
    for (int i = 0; i < VARIANTS; i++)
        check_against_whole(config_variant(i), 2e-6);
}

TEST(a_window_reaches_into_the_prefix) {
    model_config config = config_variant(2);
    config.family = &smollm3_family, config.window_pattern = (layer_pattern){"SLS"};
    config.sliding_window = 100;
    check_against_whole(config, 2e-6);
    config.sliding_window = 7;
    check_against_whole(config, 2e-6);
}

TEST(attention_in_16_bits_takes_a_prefix) {
    model_config config = config_variant(2);
    config.n_head = 2, config.n_kv_head = 1, config.head_dim = 128;
    config.precision = PRECISION_INT8;
    check_against_whole(config, 0.06);
}

typedef struct {
    int64_t batches, new_rows, backward_rows, output_rows;
} packed_counts;

static packed_counts count_packed(const conversation_list *list, packer_room room) {
    packed_counts counts = {0};
    bool was_handed_on = false;
    for (conversation_packer packer = packer_of(list, room, false); packer_has_more(&packer);) {
        const token_batch *batch = packer_next(&packer);
        assert_true(batch->inherits_prefix == was_handed_on);
        was_handed_on = batch->hands_on_prefix;
        counts.batches++, counts.output_rows += batch->output_count;
        counts.new_rows += batch_rows(batch) - batch_first_new_row(batch);
        counts.backward_rows += batch_rows(batch) - (was_handed_on ? batch_length(batch, 0) : 0);
    }
    assert_false(was_handed_on);
    return counts;
}

TEST(each_prefix_is_computed_once_and_only_the_loss_has_output_rows) {
    const conversation_list list = list_of_rows();
    const packed_counts several = count_packed(&list, rooms[0]),
                        one = count_packed(&list, rooms[2]);
    int64_t inputs = 0, in_loss = 0;
    for (int64_t r = 0; r < ROWS; r++)
        inputs += rows[r].length - 3, in_loss += conversation_at(&list, r).loss_count;
    assert_int_equal(one.batches, 1);
    /* The last two go on alike, but from row 19 on they have targets. */
    assert_int_equal(one.new_rows, inputs - (5 * 70 + 2 * 8 + 19));
    assert_int_equal(one.output_rows, in_loss);
    assert_true(several.batches >= 4);
    assert_int_equal(several.new_rows, one.new_rows);
    assert_int_equal(several.backward_rows, one.new_rows);
    assert_int_equal(several.output_rows, in_loss);
    assert_true(count_packed(&list, rooms[1]).new_rows >= one.new_rows + 2 * 70);
}

TEST(a_prefix_that_only_some_rows_share_is_found) {
    const conversation_list list = list_of_rows();
    assert_int_equal(conversations_profile(&list, &(conversation_list){0}).most_shared, 70);
}

TEST(a_long_prefix_is_kept_and_leaves_room_for_other_rows) {
    const length_profile profile = {
        .longest = 1100, .shared = 1000, .rest = 30, .most_shared = 1000};
    assert_int_equal(pack_limits_for(profile, 16, 640, false).rows, 1000 + 640 / 2);
    assert_int_equal(pack_limits_for(profile, 16, 640, false).kept_rows, 1000);
    assert_int_equal(pack_limits_for(profile, 16, 640, true).rows, 1100);
}

TEST(an_epoch_takes_each_conversation_once_in_even_batches) {
    const conversation_list list = list_of_rows();
    const run_settings settings = {.batch_size = 5};
    int64_t order[2][ROWS];
    for (int64_t epoch = 0; epoch < 2; epoch++) {
        int64_t seen = 0, lengths = 0;
        for (int64_t step = 3 * epoch; step < 3 * epoch + 3; step++) {
            const conversation_draw draw = draw_conversations(&list, &settings, step);
            assert_int_equal(draw.count, 4);
            for (int64_t i = 0; i < draw.count; i++)
                lengths += order[epoch][seen++] = drawn_conversation(&draw, i).length;
        }
        for (int r = 0; r < ROWS; r++)
            lengths -= rows[r].length;
        assert_int_equal(lengths, 0);
    }
    assert_true(memcmp(order[0], order[1], sizeof order[0]) != 0);
}
