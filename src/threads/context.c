#include "threads/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/system.h"
#include "threads/pool.h"

const char *orthic_version(void) { return ORTHIC_VERSION; }

int64_t threads_in_environment(void) {
    const char *variable = getenv("OMP_NUM_THREADS");
    return variable ? max_i64(0, strtol(variable, NULL, 10)) : 0;
}

static orthic_status choose_threads(int asked, int *threads, orthic_error *error) {
    if (asked < 0 || asked > MAX_THREADS)
        return FAIL(error, ORTHIC_INVALID, "threads is %d; use 1 to %d, or 0 for all cores", asked,
                    MAX_THREADS);
    const int64_t count = asked > 0 ? asked : threads_in_environment();
    *threads = (int)min_i64(count > 0 ? count : system_cores(), MAX_THREADS);
    return ORTHIC_OK;
}

static orthic_status start_workers(orthic_context *context, orthic_error *error) {
    for (int i = 0; i < context->threads; i++) {
        orthic_context *worker = &context->workers[i];
        worker->isa = context->isa, worker->extras = context->extras;
        worker->l2_bytes = context->l2_bytes;
        worker->cache_bytes = context->cache_bytes;
        worker->threads = 1;
        worker->workers = worker;
        worker->pack = memory_allocate(PACK_BYTES);
        if (!worker->pack)
            return OUT_OF_MEMORY(error, PACK_BYTES, "a thread's packing buffer");
    }
    return pool_create(context->threads, &context->pool, error);
}

orthic_status orthic_context_create(const orthic_context_options *options, orthic_context **context,
                                    orthic_error *error) {
    if (!context)
        return FAIL(error, ORTHIC_INVALID, "context is NULL; pass the address of a pointer");
    *context = NULL;
    orthic_context_options chosen = orthic_context_defaults();
    TRY(options_read(&chosen, sizeof chosen, options, "options", error));
    isa_id isa;
    int threads;
    TRY(isa_choose(chosen.isa, &isa, error));
    TRY(choose_threads(chosen.threads, &threads, error));

    int64_t bytes = (1 + threads) * (int64_t)sizeof(orthic_context);
    orthic_context *made = memory_allocate(bytes);
    if (!made)
        return OUT_OF_MEMORY(error, bytes, "a context");
    memset(made, 0, (size_t)bytes);
    made->isa = isa, made->extras = isa_extras(isa);
    made->threads = threads;
    made->l2_bytes = system_l2_bytes();
    /* A large cache is shared with many other cores. */
    made->cache_bytes = min_i64(system_l3_bytes(), max_i64(32, 4 * (int64_t)threads) << 20);
    made->workers = made + 1;
    orthic_status status = start_workers(made, error);
    if (status == ORTHIC_OK)
        *context = made;
    else
        orthic_context_destroy(made);
    return status;
}

void orthic_context_destroy(orthic_context *context) {
    if (!context)
        return;
    if (context->gpus)
        context->release_gpus(context->gpus);
    pool_destroy(context->pool);
    for (int i = 0; i <= context->threads; i++) { /* the workers follow the context in memory */
        free(context[i].pack);
        free(context[i].scratch.data);
        free(context[i].plan.data);
        free(context[i].items.data);
    }
    free(context);
}

int32_t orthic_context_threads(const orthic_context *context) {
    return context ? context->threads : 0;
}

const char *orthic_context_isa(const orthic_context *context) {
    return context ? isa_name(context->isa) : "";
}

orthic_status context_reserve_workers(orthic_context *context, int64_t bytes, orthic_error *error) {
    for (int i = 0; i < context->threads; i++)
        TRY(scratch_reserve(&context->workers[i].scratch, bytes, error));
    return ORTHIC_OK;
}
