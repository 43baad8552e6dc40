# liborthic-train, the command and the examples.

find_package(PkgConfig REQUIRED)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson>=2.11)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive>=3.5)
if(ORTHIC_MANYLINUX)
  # The shared libarchive would bring libxml2 and ICU, 35 MB for formats that are never read.
  find_library(archive_static libarchive.a REQUIRED HINTS ${archive_LIBDIR})
  set_property(TARGET PkgConfig::archive PROPERTY INTERFACE_LINK_LIBRARIES
               ${archive_static} zstd lzma bz2 lz4 z)
endif()
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)
find_path(csv_headers csv.h REQUIRED) # libcsv has no file for pkg-config
find_library(csv_library csv REQUIRED)

# The files of configs/ become rows of a C table: name, then text.
file(GLOB config_files CONFIGURE_DEPENDS configs/*.yaml)
set(config_rows "")
foreach(path IN LISTS config_files)
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND config_rows "{\"${name}\", \"${bytes}\"},\n")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${config_files})
file(CONFIGURE OUTPUT generated/built_in_configs.inc CONTENT "${config_rows}" @ONLY)

set(folders files model tokenizer template formats data settings report distributed generate export train)
list(TRANSFORM folders REPLACE "(.+)" "src/\\1/*.c")
file(GLOB_RECURSE trainer_sources CONFIGURE_DEPENDS ${folders})
list(FILTER trainer_sources EXCLUDE REGEX "/transport\\.c$")
add_library(trainer_objects OBJECT ${trainer_sources})
target_include_directories(trainer_objects PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(trainer_objects PUBLIC core_static PkgConfig::yaml PkgConfig::jansson
                                             PkgConfig::pcre2 PkgConfig::utf8proc PkgConfig::archive
                                             PkgConfig::zlib ${csv_library})
target_include_directories(trainer_objects SYSTEM PUBLIC ${csv_headers})

add_library(trainer_static STATIC)
target_link_libraries(trainer_static PUBLIC trainer_objects)

# It holds its own hidden copy of the core, so liborthic need not export its insides.
add_public_library(orthic-train trainer_objects)
target_link_libraries(orthic-train INTERFACE orthic)
if(NOT APPLE)
  target_link_options(orthic-train PRIVATE LINKER:--exclude-libs,ALL)
endif()

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(command ${command_sources})
target_link_libraries(command PRIVATE trainer_static)
set_target_properties(command PROPERTIES OUTPUT_NAME orthic)

# The one part that links MPI. It is loaded only under a launcher, from beside its loader.
if(ORTHIC_MPI)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(ORTHIC_MPI AND MPI_C_FOUND)
  add_library(orthic-mpi MODULE src/distributed/transport.c)
  target_include_directories(orthic-mpi PRIVATE src)
  target_link_libraries(orthic-mpi PRIVATE MPI::MPI_C)
  set_target_properties(orthic-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(command orthic-mpi)
endif()
if(APPLE)
  set(origin @loader_path)
else()
  set(origin $ORIGIN)
endif()
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(command orthic-train PROPERTIES
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${origin};${origin}/${bin_to_lib}")
