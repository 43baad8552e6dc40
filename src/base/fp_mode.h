/* The one floating-point mode of all computation: round to nearest, no traps, subnormals as zero
 * (they cost a hundred cycles each on some processors). */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
typedef uint32_t fp_mode;

static inline void fp_mode_restore(fp_mode mode) {
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}

static inline fp_mode fp_mode_enter(void) {
    enum { FLUSH_TO_ZERO = 0x8000, MASK_ALL_TRAPS = 0x1f80, DENORMALS_ARE_ZERO = 0x40 };
    fp_mode callers;
    __asm__ volatile("stmxcsr %0" : "=m"(callers));
    fp_mode_restore(FLUSH_TO_ZERO | MASK_ALL_TRAPS | DENORMALS_ARE_ZERO);
    return callers;
}

#elif defined(__aarch64__)
typedef uint64_t fp_mode;

static inline void fp_mode_restore(fp_mode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

static inline fp_mode fp_mode_enter(void) {
    enum { FLUSH_TO_ZERO = 1 << 24 };
    fp_mode callers;
    __asm__ volatile("mrs %0, fpcr" : "=r"(callers));
    fp_mode_restore(FLUSH_TO_ZERO);
    return callers;
}

#else
#include <fenv.h>
typedef fenv_t fp_mode;

static inline void fp_mode_restore(fp_mode mode) { fesetenv(&mode); }

static inline fp_mode fp_mode_enter(void) {
    fp_mode callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}
#endif
