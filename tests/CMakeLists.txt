# Each test_*.c is one cmocka program. Folders mirror src/; release/ uses only what is public.

option(ORTHIC_EMULATE_X86 "Run the AVX2 and AVX-512 kernels through SIMDe" OFF)
option(ORTHIC_FUZZ "Build the readers' entry for libFuzzer (needs clang)" OFF)
option(ORTHIC_CMOCKA "Use cmocka, and not the subset that suffices for the core's tests" ON)

add_library(test_support STATIC support/arrays.c support/folders.c support/harness.c
                                support/parameters.c support/reference.c support/segment_cases.c
                                support/tensors.c)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC core_static)
if(CMAKE_CROSSCOMPILING)
  # qemu is slow, and the native build tests the scalar set.
  target_compile_definitions(test_support PRIVATE MOST_SETS=1)
endif()
if(CMAKE_CROSSCOMPILING OR NOT ORTHIC_CMOCKA)
  target_sources(test_support PRIVATE cmocka_subset/cmocka.c)
  target_include_directories(test_support PUBLIC cmocka_subset)
else()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
  target_link_libraries(test_support PUBLIC PkgConfig::cmocka)
endif()

if(ORTHIC_EMULATE_X86)
  include(emulation/emulate.cmake)
  if(kernel_family STREQUAL ORTHIC_X86_KERNELS) # the native build tests AVX2, but for VNNI
    target_compile_definitions(test_support PRIVATE MOST_SETS=1)
  endif()
endif()

function(add_test_programs library)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  foreach(source IN LISTS sources)
    string(REGEX REPLACE "/test_(.*)\\.c$" ".\\1" name ${source})
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ${library})
    # Without the suffix, clang-tidy would take generate.model for one of its own files.
    set_target_properties(${name} PROPERTIES SUFFIX .test)
    add_test(NAME ${name} COMMAND ${name})
    # Tests start more threads than there are cores, and run side by side.
    set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT OMP_WAIT_POLICY=passive)
    if(name MATCHES "^(threads|matmul|linalg|ops|optim|model)\\." AND NOT name MATCHES "topology|jobs|teams|schedule"
       AND NOT CMAKE_CROSSCOMPILING AND NOT ORTHIC_EMULATE_X86
       AND NOT (ORTHIC_SANITIZE AND name MATCHES "^model"))  # slow there, and its layers have theirs
      add_test(NAME ${name}.16-threads COMMAND ${name} --16-threads)
      set_tests_properties(${name}.16-threads PROPERTIES TIMEOUT 900)
    endif()
    list(APPEND names ${name})
  endforeach()
  set(added_programs ${names} PARENT_SCOPE)
endfunction()

add_test_programs(test_support matmul/test_*.c linalg/test_*.c ops/test_*.c optim/test_*.c)
if(NOT ORTHIC_EMULATE_X86)
  add_test_programs(test_support base/test_*.c threads/test_*.c)
endif()

if(ORTHIC_TRAINER OR ORTHIC_PYTHON)
  include(cuda/cuda.cmake)
endif()

if(ORTHIC_TRAINER AND NOT ORTHIC_PYTHON)
  add_library(trainer_support STATIC support/command.c support/models.c support/runs.c)
  target_link_libraries(trainer_support PUBLIC test_support trainer_static)
  target_compile_definitions(trainer_support PUBLIC SOURCE_FOLDER="${PROJECT_SOURCE_DIR}"
                                                    COMMAND_PATH="$<TARGET_FILE:command>")
  add_dependencies(trainer_support command)
  add_test_programs(trainer_support files/test_*.c model/test_*.c template/test_*.c data/test_*.c settings/test_*.c
                    distributed/test_*.c generate/test_*.c train/test_*.c cli/test_*.c
                    abuse/test_*.c)
  add_executable(template_driver template/driver.c) # for python/test_templates.py
  target_link_libraries(template_driver PRIVATE trainer_static)
  add_executable(logits ${PROJECT_SOURCE_DIR}/bench/logits.c) # for bench/generation.py
  target_link_libraries(logits PRIVATE trainer_static)
  set_target_properties(logits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  include(release/release.cmake)
  add_library(fuzzed_readers STATIC fuzz/readers.c)
  target_link_libraries(fuzzed_readers PUBLIC trainer_support)
  add_test_programs(fuzzed_readers fuzz/test_*.c)
  if(ORTHIC_FUZZ)
    file(GLOB_RECURSE kernels ${PROJECT_SOURCE_DIR}/src/kernels/*.c) # instrumenting them takes minutes
    set_property(SOURCE ${kernels} DIRECTORY .. APPEND PROPERTY COMPILE_OPTIONS
                 -fno-sanitize=all -fno-sanitize=fuzzer-no-link -O0)
    add_executable(fuzzer fuzz/libfuzzer.c)
    target_link_libraries(fuzzer PRIVATE fuzzed_readers -fsanitize=fuzzer)
  endif()
  target_compile_definitions(cli.cuda PRIVATE STAND_IN_PATH="$<TARGET_FILE:stand_in>")
  add_dependencies(cli.cuda stand_in)
  target_compile_definitions(distributed.ranks PRIVATE OWN_PATH="$<TARGET_FILE:distributed.ranks>"
                                                 HAS_MPI=$<TARGET_EXISTS:orthic-mpi>)
  set_target_properties(distributed.ranks PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR})
  set_tests_properties(distributed.ranks abuse.allocations abuse.disks abuse.kills
                       abuse.kill_points abuse.growth fuzz.readers
                       PROPERTIES LABELS slow) # `make check` leaves them out
  if(NOT APPLE)
    target_compile_definitions(abuse.allocations PRIVATE COUNTS_ALLOCATIONS)
    target_link_options(abuse.allocations PRIVATE
                        LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign
                        LINKER:--wrap=strdup,--wrap=free)
    target_link_options(template.allocations PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
  endif()
  if(NOT ORTHIC_SANITIZE)
    add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${PROJECT_BINARY_DIR})
    add_test(NAME cycles COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cycles.sh ${PROJECT_BINARY_DIR})
  endif()
endif()

# The teams again on OpenMP's threads, of which the runtime grants fewer than they ask for.
if(ORTHIC_OPENMP AND OpenMP_C_FOUND AND NOT ORTHIC_EMULATE_X86)
  add_executable(threads.jobs.openmp threads/test_jobs.c)
  add_guest_pool(threads.jobs.openmp)
  target_link_libraries(threads.jobs.openmp PRIVATE test_support)
  add_test(NAME threads.jobs.openmp COMMAND threads.jobs.openmp)
  set_tests_properties(threads.jobs.openmp PROPERTIES TIMEOUT 900
                       ENVIRONMENT "OMP_WAIT_POLICY=passive;OMP_THREAD_LIMIT=5")
endif()

# What `make tsan` builds and runs.
if(ORTHIC_SANITIZE_THREADS)
  add_custom_target(tsan_programs)
  add_dependencies(tsan_programs threads.context threads.jobs optim.teams matmul.matmul)
  set_tests_properties(threads.context.16-threads threads.jobs optim.teams matmul.matmul.16-threads
                       PROPERTIES LABELS tsan)
endif()

if(ORTHIC_TRAINER AND NOT ORTHIC_PYTHON AND NOT ORTHIC_SANITIZE AND NOT ORTHIC_SANITIZE_THREADS
   AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  include(scaling/scaling.cmake)
endif()
