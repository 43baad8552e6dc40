# The command, the libraries, the headers, and package files for CMake and pkg-config.

include(CMakePackageConfigHelpers)

set(public_libraries orthic)
if(ORTHIC_TRAINER)
  list(APPEND public_libraries orthic-train)
  install(TARGETS command)
endif()
if(TARGET orthic-mpi)
  install(TARGETS orthic-mpi DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(TARGETS ${public_libraries} EXPORT orthic)
install(DIRECTORY include/orthic TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/orthic)
install(EXPORT orthic FILE orthic-config.cmake NAMESPACE orthic:: DESTINATION ${package_folder})
write_basic_package_version_file(orthic-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/orthic-config-version.cmake DESTINATION ${package_folder})

# Paths are relative to the .pc file, so that `cmake --install --prefix` gives a working one.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(library IN LISTS public_libraries)
  configure_file(cmake/${library}.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
