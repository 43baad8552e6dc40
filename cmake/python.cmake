# The wheel's compiled parts: the extension module, and the command if its libraries are there.

find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
file(GLOB extension_sources CONFIGURE_DEPENDS python/extension/*.c)
Python_add_library(_core MODULE USE_SABI 3.10 WITH_SOABI ${extension_sources})
target_link_libraries(_core PRIVATE core_static)
install(TARGETS _core DESTINATION orthic)

find_package(PkgConfig)
if(PkgConfig_FOUND AND ORTHIC_TRAINER)
  pkg_check_modules(trainer_libraries QUIET yaml-0.1 jansson>=2.11 libpcre2-8)
endif()
if(trainer_libraries_FOUND)
  include(cmake/trainer.cmake)
  install(TARGETS command DESTINATION orthic/bin)
endif()
if(TARGET orthic-mpi)
  install(TARGETS orthic-mpi DESTINATION orthic/bin)
endif()
