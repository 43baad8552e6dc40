#include "cli/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

static _Atomic int received; /* any thread may run the handler */

static void note(int number) { atomic_store(&received, number); }

void signals_catch(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};
    /* Without SA_RESTART, so that a read from an idle pipe ends too. */
    const struct sigaction action = {.sa_handler = note};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction before;
        sigaction(numbers[i], NULL, &before);
        if (before.sa_handler != SIG_IGN || numbers[i] != SIGHUP)
            sigaction(numbers[i], &action, NULL);
    }
}

void signals_leave_writes_to_fail(void) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int signal_received(void) { return atomic_load(&received); }

bool signal_forget(int number) { return atomic_compare_exchange_strong(&received, &number, 0); }

bool signal_should_stop(void *user) {
    (void)user;
    return signal_received() != 0;
}
