/* Compiled without vector flags. The compiler's checks include the system's support for the
 * wide registers (XGETBV). */
#include "simd/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_f16c(void) {
    unsigned unused, features;
    return __get_cpuid(1, &unused, &unused, &features, &unused) && features & bit_F16C;
}

/* Linux lets a process use AMX's registers only once it has asked; a forked child inherits that. */
static bool may_use_amx(void) {
#ifdef __linux__
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
    return false;
#endif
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
    enum { AMX_PRODUCTS = 1 << 22 | 1 << 25 }; /* of bfloat16 and of int8 */
    unsigned unused, first = 0, second = 0, third = 0;
    __get_cpuid_count(LEAF, 0, &unused, &unused, &first, &third);
    __get_cpuid_count(LEAF, 1, &second, &unused, &unused, &unused);
    if (isa == ISA_AVX2)
        return second & AVX_VNNI ? EXTRA_VNNI : 0;
    const unsigned vnni = first & AVX512_VNNI ? EXTRA_VNNI : 0;
    /* A processor with AMX multiplies vectors of bfloat16 more slowly than those of float32. */
    if (isa == ISA_AVX512 && (third & AMX_PRODUCTS) == AMX_PRODUCTS)
        return vnni | (may_use_amx() ? EXTRA_AMX : 0);
    if (isa == ISA_AVX512)
        return vnni | (second & AVX512_BF16 ? EXTRA_BFLOAT16 : 0);
#elif defined(__aarch64__) && defined(__linux__)
    enum { HAS_DOT = 1 << 20, HAS_I8MM = 1 << 13, HAS_BF16 = 1 << 14 };
    if (isa == ISA_NEON)
        return (getauxval(AT_HWCAP) & HAS_DOT ? EXTRA_DOT : 0) |
               (getauxval(AT_HWCAP2) & HAS_I8MM ? EXTRA_I8MM : 0) |
               (getauxval(AT_HWCAP2) & HAS_BF16 ? EXTRA_BFLOAT16 : 0);
#elif defined(__aarch64__) && defined(__APPLE__)
    /* Every Mac with Apple's cores has dot products. Their bfloat16 is slower than float32. */
    if (isa == ISA_NEON)
        return EXTRA_DOT;
#endif
    (void)isa;
    return 0;
}
