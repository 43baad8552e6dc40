/* Offers the emulated sets, with all their extras. */
#include "simd/isa.h"

bool isa_available(isa_id isa) { return isa == ISA_AVX2 || isa == ISA_AVX512; }

unsigned isa_extras(isa_id isa) {
    return isa == ISA_AVX512 ? EXTRA_VNNI | EXTRA_BFLOAT16 | EXTRA_AMX : EXTRA_VNNI;
}
