# Swaps the core's vector kernels and its processor detection for emulated ones.

get_target_property(sources core_objects SOURCES)
list(FILTER sources EXCLUDE REGEX "/(avx.*|neon.*|isa_detect)\\.c$")
set_target_properties(
  core_objects PROPERTIES SOURCES "${sources}" COMPILE_DEFINITIONS
                          "ORTHIC_X86_KERNELS;HAS_AVX_VNNI;HAS_AVX512_VNNI;HAS_AVX512_BF16;HAS_AVX512_AMX")

file(GLOB_RECURSE x86_kernels ${PROJECT_SOURCE_DIR}/src/kernels/avx*.c)
add_library(emulated_kernels OBJECT ${x86_kernels})
target_include_directories(emulated_kernels PRIVATE ${PROJECT_SOURCE_DIR}/include
                                                    ${PROJECT_SOURCE_DIR}/src)
target_include_directories(emulated_kernels SYSTEM PRIVATE emulation)
target_compile_definitions(emulated_kernels PRIVATE INLINING_IS_OPTIONAL)
target_compile_options(emulated_kernels PRIVATE -Wno-psabi)
if(kernel_family STREQUAL ORTHIC_X86_KERNELS)
  target_compile_options(emulated_kernels PRIVATE -mavx2 -mfma -mf16c) # or SIMDe's FMA is unfused
endif()
target_sources(core_objects PRIVATE emulation/isa_detect.c)
target_sources(core_static PRIVATE $<TARGET_OBJECTS:emulated_kernels>)
target_sources(orthic PRIVATE $<TARGET_OBJECTS:emulated_kernels>)
