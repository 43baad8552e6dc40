# liborthic. The command and the tests link its objects statically, to reach what it hides.

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/base/*.c src/simd/*.c src/threads/*.c src/cuda/*.c src/matmul/*.c
     src/linalg/*.c src/ops/*.c src/optim/*.c src/api/*.c)
list(FILTER core_sources EXCLUDE REGEX "/pool_[a-z]+\\.c$")
list(APPEND core_sources src/kernels/dispatch.c src/kernels/scalar.c src/kernels/gemm/scalar.c
     src/kernels/int8/scalar.c)

# The kernels and microkernels in files of that name, with the flags that follow.
macro(add_kernels name)
  file(GLOB sources src/kernels/${name}.c src/kernels/*/${name}.c)
  list(APPEND core_sources ${sources})
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${ARGN}")
endmacro()

# Microkernels for further instructions, if the compiler knows them; the last flag is theirs.
include(CheckCCompilerFlag)
macro(add_extra_kernel name)
  set(flags ${ARGN})
  list(GET flags -1 own_flag)
  string(TOUPPER HAS_${name} has_it)
  check_c_compiler_flag(${own_flag} ${has_it})
  if(${has_it})
    add_kernels(${name} ${flags})
    list(APPEND extra_kernels ${has_it})
  endif()
endmacro()

# Only these files get vector flags, so the library loads on any processor of its family.
if(ORTHIC_SANITIZE_THREADS)
  # The scalar kernels touch the same memory, and build in seconds.
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(kernel_family ORTHIC_X86_KERNELS)
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avx512 -mavx512bw -mfma)
  add_extra_kernel(avx_vnni -mavx2 -mfma -mf16c -mavxvnni)
  add_extra_kernel(avx512_vnni -mavx512bw -mfma -mavx512vnni)
  add_extra_kernel(avx512_bf16 -mavx512bw -mfma -mavx512bf16)
  add_extra_kernel(avx512_amx -mavx512bw -mfma -mavx512bf16 -mamx-tile -mamx-int8 -mamx-bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(kernel_family ORTHIC_ARM_KERNELS)
  add_kernels(neon)
  add_extra_kernel(neon_bf16 -march=armv8.2-a+bf16)
  add_extra_kernel(neon_dot -march=armv8.2-a+dotprod)
  add_extra_kernel(neon_i8mm -march=armv8.2-a+i8mm)
endif()

find_package(Threads REQUIRED)
set(core_libraries m Threads::Threads ${CMAKE_DL_LIBS})

add_library(core_objects OBJECT ${core_sources})
target_include_directories(core_objects PUBLIC include src)
target_compile_definitions(core_objects PRIVATE ${kernel_family} ${extra_kernels})
target_link_libraries(core_objects PUBLIC ${core_libraries})

add_library(core_static STATIC src/threads/pool_pthread.c)
target_link_libraries(core_static PUBLIC core_objects)

# What runs inside another program, such as PyTorch, shares its OpenMP threads if it can.
if(ORTHIC_OPENMP)
  find_package(OpenMP COMPONENTS C)
endif()
function(add_guest_pool target)
  if(ORTHIC_OPENMP AND OpenMP_C_FOUND)
    target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src/threads/pool_openmp.c)
    target_link_libraries(${target} PRIVATE OpenMP::OpenMP_C)
  else()
    target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src/threads/pool_pthread.c)
  endif()
endfunction()

function(add_public_library name)
  add_library(${name} SHARED)
  add_library(orthic::${name} ALIAS ${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION}
                                           SOVERSION ${PROJECT_VERSION_MAJOR})
endfunction()

add_public_library(orthic core_objects)
add_guest_pool(orthic)
