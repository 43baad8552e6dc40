#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "orthic/orthic.h"
#include "support/abuse.h"
#include "support/runs.h"

enum { ROWS = 96, COLS = 200, COUNT = ROWS * COLS };

typedef struct {
    orthic_context *context;
    float *x, *out;
    const float *expected;
    int mistakes;
} worker;

static void *iterate(void *argument) {
    worker *w = argument;
    const orthic_tensor x = orthic_matrix(w->x, ROWS, COLS),
                        out = orthic_matrix(w->out, ROWS, COLS);
    for (int round = 0; round < 20; round++) {
        w->mistakes += orthic_newton_schulz(w->context, &x, &out, NULL, NULL) != ORTHIC_OK;
        for (int i = 0; w->expected && i < COUNT; i++)
            w->mistakes += w->out[i] != w->expected[i];
    }
    return NULL;
}

static worker worker_on(orthic_context *on) {
    worker alone = {single, random_floats(COUNT), filled_floats(COUNT, 0)};
    iterate(&alone);
    return (worker){on, alone.x, filled_floats(COUNT, 0), alone.out, alone.mistakes};
}

TEST(a_forked_child_may_use_a_context_that_has_run) {
    worker w = worker_on(context);
    iterate(&w);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        iterate(&w);
        _exit(w.mistakes != 0);
    }
    int status;
    iterate(&w);
    assert_true(waitpid(child, &status, 0) == child && status == 0 && w.mistakes == 0);
}

TEST(two_contexts_work_on_two_threads) {
    orthic_context *other;
    assert_ok(orthic_context_create(
        &(orthic_context_options){sizeof(orthic_context_options), 2, isa_name(context->isa)},
        &other, &error));
    worker both[] = {worker_on(context), worker_on(other)};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, iterate, &both[1]), 0);
    iterate(&both[0]);
    pthread_join(thread, NULL);
    orthic_context_destroy(other);
    assert_true(both[0].mistakes == 0 && both[1].mistakes == 0);
}

static void *train_into(void *out) {
    const char *pairs[][2] = {{"data", "text.txt"},
                              {"out", out},
                              {"num_iterations", "8"},
                              {"n_layer", "1"},
                              {"threads", "2"}};
    orthic_settings *settings;
    orthic_status status = orthic_settings_create(&settings, NULL);
    for (int i = 0; status == ORTHIC_OK && i < COUNT_OF(pairs); i++)
        status = orthic_settings_set(settings, pairs[i][0], pairs[i][1], NULL);
    if (status == ORTHIC_OK)
        status = orthic_train(settings, NULL, NULL);
    orthic_settings_destroy(settings);
    return status == ORTHIC_OK ? out : NULL;
}

TEST(so_do_two_runs) {
    enter_folder_with_text();
    pthread_t thread;
    void *result;
    assert_int_equal(pthread_create(&thread, NULL, train_into, "b"), 0);
    assert_non_null(train_into("a"));
    assert_true(pthread_join(thread, &result) == 0 && result);
    assert_same_runs("a", "b");
}
