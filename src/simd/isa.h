/* The instruction sets, and which of them this build and this processor can run. */
#pragma once

#include "orthic/base.h"

/* In rising order of preference. */
typedef enum { ISA_SCALAR, ISA_NEON, ISA_AVX2, ISA_AVX512, ISA_COUNT } isa_id;

const char *isa_name(isa_id isa);
bool isa_available(isa_id isa);

/* Dot-product instructions for 8-bit and 16-bit numbers that extend an available set. */
enum { EXTRA_VNNI = 1, EXTRA_BFLOAT16 = 2, EXTRA_AMX = 4, EXTRA_DOT = 8, EXTRA_I8MM = 16 };
unsigned isa_extras(isa_id isa);

/* Takes `name`, or else ORTHIC_ISA, or else the best set available. */
orthic_status isa_choose(const char *name, isa_id *isa, orthic_error *error);
