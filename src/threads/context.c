#include "threads/context.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/system.h"
#include "threads/pool.h"

const char *orthic_version(void) { return ORTHIC_VERSION; }

static int64_t count_in_environment(const char *name) {
    const char *variable = getenv(name);
    return variable ? max_i64(0, strtol(variable, NULL, 10)) : 0;
}

int64_t threads_in_environment(void) { return count_in_environment("OMP_NUM_THREADS"); }

static int choose_threads(int asked, const topology *machine) {
    const int64_t count = asked > 0 ? asked : threads_in_environment();
    return (int)min_i64(count > 0 ? count : topology_default_threads(machine), MAX_THREADS);
}

static bool environment_forbids_binding(void) {
    const char *variable = getenv("OMP_PROC_BIND");
    return variable && strcasecmp(variable, "false") == 0;
}

/* A worker's buffers are left untouched here, so their pages come from the NUMA node of the thread
 * that uses them. */
static orthic_status start_workers(orthic_context *context, const topology *machine,
                                   orthic_error *error) {
    const int threads = context->threads;
    const int64_t per_domain = count_in_environment("ORTHIC_THREADS_PER_DOMAIN");
    for (int i = 0; i < threads; i++) {
        orthic_context *worker = &context->workers[i];
        worker->isa = context->isa, worker->extras = context->extras;
        worker->l2_bytes = context->l2_bytes;
        worker->prefetch_bytes = context->prefetch_bytes,
        worker->stream_bytes = context->stream_bytes;
        worker->threads = 1;
        worker->domain =
            per_domain ? (int)(i / per_domain) : topology_domain_of(machine, i, threads);
        worker->workers = worker;
        worker->pack = memory_allocate(PACK_BYTES);
        if (!worker->pack)
            return OUT_OF_MEMORY(error, PACK_BYTES, "a thread's packing buffer");
    }
    const bool binds =
        !per_domain && !environment_forbids_binding() && topology_wants_binding(machine, threads);
    return pool_create(threads, binds ? machine : NULL, &context->pool, error);
}

/* A last-level cache of up to 32 MiB serves a few cores, and is fast. A larger one is spread over a
 * whole server chip, and a few threads keep only part of it. Streaming any sooner would speed up
 * the norm, but cost more in whatever reads its result. */
static void set_memory_thresholds(orthic_context *context) {
    const int64_t l3 = system_l3_bytes(), threads = context->threads, mib = 1 << 20;
    if (l3 <= 32 * mib) {
        context->prefetch_bytes = l3 / 2, context->stream_bytes = l3 / 4 * 5;
        return;
    }
    context->prefetch_bytes = 0;
    context->stream_bytes =
        threads * context->l2_bytes + min_i64(l3 / 2, max_i64(24, 2 * threads) * mib);
}

static orthic_status create_on(const topology *machine, isa_id isa, int threads,
                               orthic_context **context, orthic_error *error) {
    int64_t bytes = (1 + threads) * (int64_t)sizeof(orthic_context);
    orthic_context *made = memory_allocate(bytes);
    if (!made)
        return OUT_OF_MEMORY(error, bytes, "a context");
    memset(made, 0, (size_t)bytes);
    made->isa = isa, made->extras = isa_extras(isa);
    made->threads = threads;
    made->l2_bytes = system_l2_bytes();
    set_memory_thresholds(made);
    made->workers = made + 1;
    orthic_status status = start_workers(made, machine, error);
    if (status == ORTHIC_OK)
        *context = made;
    else
        orthic_context_destroy(made);
    return status;
}

orthic_status orthic_context_create(const orthic_context_options *options, orthic_context **context,
                                    orthic_error *error) {
    if (!context)
        return FAIL(error, ORTHIC_INVALID, "context is NULL; pass the address of a pointer");
    *context = NULL;
    orthic_context_options chosen = orthic_context_defaults();
    TRY(options_read(&chosen, sizeof chosen, options, "options", error));
    isa_id isa;
    TRY(isa_choose(chosen.isa, &isa, error));
    if (chosen.threads < 0 || chosen.threads > MAX_THREADS)
        return FAIL(error, ORTHIC_INVALID, "threads is %d; use 1 to %d, or 0 for all cores",
                    chosen.threads, MAX_THREADS);
    topology machine;
    TRY(topology_of_caller(&machine, error));
    const orthic_status status =
        create_on(&machine, isa, choose_threads(chosen.threads, &machine), context, error);
    free(machine.cpus);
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
