/* Rotary position embedding of the heads of q and k, with any gains before it or RMSNorm after. */
#pragma once

#include "kernels/kernels.h"

/* In the order of the setting's choices. */
typedef enum { ROPE_LLAMA3, ROPE_LINEAR, ROPE_YARN } rope_scaling;

/* Pair j of a head of size h turns by theta^(-2 j / h) a position. Linear scaling slows all pairs
 * by the `factor`. The others slow those that turn fewer than low_turns times in original_length
 * positions, spare those that turn more than high_turns times, and blend the rest: Llama 3's by
 * their turns, and YaRN by their j. */
typedef struct {
    double theta, factor; /* a factor of 0 scales nothing */
    rope_scaling scaling;
    double low_turns, high_turns;
    int64_t original_length;
    double attention_factor; /* YaRN multiplies q and k by it; 0 is yarn_attention_factor's */
} rotary_speeds;

/* In radians a position. */
double rotary_speed(const rotary_speeds *speeds, int64_t pair, int64_t head_size);

/* What q and k are multiplied by; and YaRN's default for that. */
double rotary_magnitude(const rotary_speeds *speeds);
double yarn_attention_factor(double factor);

/* Fills table[positions, head_size]: per position the cosines of all pairs, then the sines. */
void rotary_fill_table(float *table, int64_t positions, int64_t head_size, rotary_speeds speeds,
                       bool clockwise);

/* Each row starts with `heads` heads. */
typedef struct {
    int64_t rows, heads, head_size, stride;
    const int32_t *positions; /* [rows]: rows of the table */
    const float *table;       /* NULL skips the rotation */
    orthic_dtype dtype;       /* of x: float32 or bfloat16 */
    void *x;                  /* changed in place */
    /* Unless NULL, the forward pass starts from `source` times `gains`, and only writes x. */
    const void *source; /* like x */
    const float *gains; /* [heads * head_size] */
    float *scale;       /* [rows, heads], saved for the backward pass; NULL skips the norm */
    float epsilon;
} rotary_problem;

/* What both passes need of each worker's scratch. */
int64_t rotary_worker_bytes(int64_t heads, int64_t head_size);

void rotary_forward(orthic_context *context, const rotary_problem *problem);

/* Turns the gradient of the output, laid out like x, into that of the input; or with gains,
 * into that of their product. */
void rotary_backward(orthic_context *context, const rotary_problem *problem, float *dx);
