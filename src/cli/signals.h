/* Turns Ctrl-C, SIGTERM, SIGHUP and SIGUSR1, which mpirun passes on, into a request to stop. */
#pragma once

#include <stdbool.h>

/* Under nohup, SIGHUP stays ignored. */
void signals_catch(void);

/* A closed pipe or a full quota then makes a write fail, and does not kill an unsaved run. */
void signals_leave_writes_to_fail(void);

/* The signal that came, or 0. */
int signal_received(void);

/* If `number` is the signal that came, clears it and returns true. */
bool signal_forget(int number);

/* For orthic_callbacks. */
bool signal_should_stop(void *user);
