/* For generation.py: writes a model's logits, as float32, for each of the int32 token ids on
 * standard input. They come from the decoder, as those of `orthic generate` do. */
#include <stdio.h>
#include <stdlib.h>

#include "generate/loaded_model.h"

enum { MOST_TOKENS = 4096 };

static orthic_status write_logits(orthic_model *model, orthic_error *error) {
    static int32_t ids[MOST_TOKENS], positions[MOST_TOKENS];
    const int64_t count = (int64_t)fread(ids, sizeof *ids, MOST_TOKENS, stdin);
    for (int32_t i = 0; i < count; i++)
        positions[i] = i;
    model_config config = model->description.config;
    config.sequence_length = count;
    const token_batch batch = {
        .sequences = 1, .cu_seqlens = (int64_t[]){0, count}, .inputs = ids, .positions = positions};
    transformer *net;
    TRY(kv_cache_resize(&model->cache, 1, error));
    TRY(kv_cache_reserve(&model->cache, &batch, error));
    TRY(model_make_transformer(
        model,
        &(transformer_request){
            .config = &config, .use = USE_DECODING, .sequences = count, .rows = count},
        &net, error));
    fwrite(transformer_decode(net, &model->cache, &batch, positions, count), sizeof(float),
           (size_t)(count * config.vocab_size), stdout);
    transformer_destroy(net);
    return ORTHIC_OK;
}

int main(int count, char **arguments) {
    orthic_model *model = NULL;
    orthic_model_options options = orthic_model_defaults();
    orthic_error error = {.message = "usage: logits FOLDER PRECISION <ids >logits"};
    options.precision = count == 3 ? arguments[2] : NULL;
    const bool failed = count != 3 ||
                        orthic_model_open_with(arguments[1], &options, &model, &error) ||
                        write_logits(model, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    orthic_model_close(model);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
