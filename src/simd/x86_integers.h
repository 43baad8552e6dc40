/* Integer products and sums for both x86 sets, whose headers define X86_REGISTER and X86_INTEGERS.
 *
 * They are assembly, in a fixed order with each other and with loads: from intrinsics, compilers
 * take all of a tile's products first and spill its sums, or copy each sum between registers. */
#pragma once

#ifdef X86_REGISTER
#define X86_PRODUCT(instruction, intrinsic)               \
    vf products;                                          \
    __asm__ volatile(instruction " %2, %1, %0"            \
                     : "=" X86_REGISTER(products)         \
                     : X86_REGISTER(a), X86_REGISTER(b)); \
    return products
#define X86_SUM(instruction, intrinsic)        \
    __asm__ volatile(instruction " %1, %0, %0" \
                     : "+" X86_REGISTER(a)     \
                     : X86_REGISTER(b)         \
                     : "memory");              \
    return a
#else /* under emulation */
#define X86_PRODUCT(instruction, intrinsic) return X86_INTEGERS(intrinsic, a, b)
#define X86_SUM X86_PRODUCT
#endif

/* Each two neighbouring products are added: of int16 to an int32, and of a's unsigned and b's
 * signed bytes to an int16, which saturates. */
static inline vf vf_multiply_int16(vf a, vf b) { X86_PRODUCT("vpmaddwd", madd_epi16); }
static inline vf vf_multiply_bytes(vf a, vf b) { X86_PRODUCT("vpmaddubsw", maddubs_epi16); }

/* These wrap around. */
static inline vf vf_add_int16(vf a, vf b) { X86_SUM("vpaddw", add_epi16); }
static inline vf vf_add_int32(vf a, vf b) { X86_SUM("vpaddd", add_epi32); }
