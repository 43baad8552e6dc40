# The wheel's compiled parts: the core's extension module and, if their libraries are there, the
# trainer's module and the command. A manylinux wheel requires them.

function(add_extension name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  if(SKBUILD)
    Python_add_library(${name} MODULE USE_SABI 3.10 WITH_SOABI ${sources})
  else()
    Python_add_library(${name} MODULE ${sources})
    target_compile_definitions(${name} PRIVATE Py_LIMITED_API=0x030A0000)
  endif()
  install(TARGETS ${name} DESTINATION orthic)
endfunction()

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
else()
  # Without pip, `cmake --install` leaves the whole package in a folder for PYTHONPATH.
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  file(CONFIGURE OUTPUT METADATA
       CONTENT "Metadata-Version: 2.1\nName: orthic\nVersion: ${PROJECT_VERSION}\n")
  install(FILES ${PROJECT_BINARY_DIR}/METADATA DESTINATION orthic-${PROJECT_VERSION}.dist-info)
  install(DIRECTORY python/orthic DESTINATION .)
endif()
add_extension(_core python/extension)
target_link_libraries(_core PRIVATE core_objects)
add_guest_pool(_core)

find_package(PkgConfig)
if(PkgConfig_FOUND AND ORTHIC_TRAINER)
  pkg_check_modules(trainer_libraries QUIET yaml-0.1 jansson>=2.11 libpcre2-8 libutf8proc
                    libarchive>=3.5 zlib)
  find_path(csv_headers csv.h)
endif()
if(ORTHIC_MANYLINUX OR (trainer_libraries_FOUND AND csv_headers))
  include(cmake/trainer.cmake)
  install(TARGETS command DESTINATION orthic/bin)
  add_extension(_trainer python/trainer_extension)
  target_link_libraries(_trainer PRIVATE trainer_static)
  # It finds MPI's module beside the command, and never takes _core's functions for its own.
  set_target_properties(_trainer PROPERTIES INSTALL_RPATH ${origin}/bin)
  if(NOT APPLE)
    target_link_options(_trainer PRIVATE LINKER:--exclude-libs,ALL)
  endif()
endif()
# The module fits only the MPI that it was built with.
if(TARGET orthic-mpi AND NOT ORTHIC_MANYLINUX)
  install(TARGETS orthic-mpi DESTINATION orthic/bin)
endif()
