/* Compiled without vector flags. The compiler's checks include the system's support for the
 * wide registers (XGETBV). */
#include "base/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_f16c(void) {
    unsigned unused, features;
    return __get_cpuid(1, &unused, &unused, &features, &unused) && features & bit_F16C;
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

bool isa_available(isa_id isa) {
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
    if (isa == ISA_AVX2)
        return avx2;
    if (isa == ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
#elif defined(__aarch64__)
    if (isa == ISA_NEON)
        return true;
#endif
    return isa == ISA_SCALAR;
}

unsigned isa_extras(isa_id isa) {
#if defined(__x86_64__)
    enum { LEAF = 7, AVX512_VNNI = 1 << 11, AVX_VNNI = 1 << 4, AVX512_BF16 = 1 << 5 };
    unsigned unused, first = 0, second = 0;
    __get_cpuid_count(LEAF, 0, &unused, &unused, &first, &unused);
    __get_cpuid_count(LEAF, 1, &second, &unused, &unused, &unused);
    if (isa == ISA_AVX2)
        return second & AVX_VNNI ? EXTRA_VNNI : 0;
    if (isa == ISA_AVX512)
        return (first & AVX512_VNNI ? EXTRA_VNNI : 0) | (second & AVX512_BF16 ? EXTRA_BFLOAT16 : 0);
#elif defined(__aarch64__) && defined(__linux__)
    enum { HAS_BF16 = 1 << 14 };
    if (isa == ISA_NEON)
        return getauxval(AT_HWCAP2) & HAS_BF16 ? EXTRA_BFLOAT16 : 0;
#endif
    (void)isa;
    return 0;
}
