cmake_minimum_required(VERSION 3.21)

file(STRINGS include/orthic/base.h version_line REGEX "^#define ORTHIC_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(orthic VERSION ${version} LANGUAGES C)

option(ORTHIC_OPENMP "Let liborthic and the pip package share OpenMP's threads" ON)
option(ORTHIC_TRAINER "Build liborthic-train and the command (needs libyaml, jansson, PCRE2)" ON)
option(ORTHIC_MPI "Build the module that trains under mpirun, if MPI is found" ON)
option(ORTHIC_PYTHON "Build the parts of the wheel in place of the installed libraries" OFF)
option(ORTHIC_TESTS "Build the tests (needs cmocka)" OFF)
option(ORTHIC_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ORTHIC_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Only the kernels fuse multiply-adds, by name: the bits must not depend on the optimizer's choices.
add_compile_options(-ffp-contract=off -fno-math-errno
                    -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers $<$<BOOL:${ORTHIC_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE _DARWIN_C_SOURCE _FILE_OFFSET_BITS=64)
if(ORTHIC_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_compile_definitions(INLINING_IS_OPTIONAL)
  add_link_options(-fsanitize=address,undefined)
endif()

include(GNUInstallDirs)
include(cmake/core.cmake)
if(ORTHIC_PYTHON)
  include(cmake/python.cmake)
else()
  if(ORTHIC_TRAINER)
    include(cmake/trainer.cmake)
  endif()
  include(cmake/install.cmake)
endif()
if(ORTHIC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
