/* Compiled without vector flags. The compiler's checks include the system's support for the
 * wide registers (XGETBV). */
#include "base/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_f16c(void) {
    unsigned unused, features;
    return __get_cpuid(1, &unused, &unused, &features, &unused) && features & bit_F16C;
}
#endif

bool isa_available(isa_id isa) {
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
    if (isa == ISA_AVX2)
        return avx2;
    if (isa == ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f");
#elif defined(__aarch64__)
    if (isa == ISA_NEON)
        return true;
#endif
    return isa == ISA_SCALAR;
}
