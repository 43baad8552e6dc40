/* Offers the emulated sets. On x86 the emulation itself runs on AVX2, which needs no second run. */
#include "base/isa.h"

bool isa_available(isa_id isa) {
#ifdef __x86_64__
    return isa == ISA_AVX512;
#else
    return isa == ISA_AVX2 || isa == ISA_AVX512;
#endif
}
