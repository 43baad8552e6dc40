/* What the two halves of the stand-in share. */
#pragma once

#include "controls.h"
#include "cuda/api.h"

#pragma GCC visibility push(default)
#define AS_DECLARATION(result, name, ...) result name(__VA_ARGS__);
CUDA_FUNCTIONS(AS_DECLARATION)

extern stand_in_controls stand_in;

/* Lends host memory to a GPU for good, and returns its address there. */
void *stand_in_adopt(void *host, size_t bytes, int device);
#pragma GCC visibility pop

/* False, with a violation recorded, unless the rule holds. */
#define REQUIRE(rule) require(rule, #rule, __func__)
bool require(bool holds, const char *rule, const char *function);

/* Counts a call; false if it is the one to fail, or no GPU is current. */
bool call_may_proceed(void);
int current_device(void);

bool is_host_address(const void *address);

/* Where bytes of the current GPU lie, or NULL after a violation. */
char *host_view(const void *address, size_t bytes);

/* Keeps a copy of the argument. */
void enqueue(driver_stream stream, void (*run)(const void *argument), const void *argument,
             size_t bytes);
void run_stream(driver_stream stream);
