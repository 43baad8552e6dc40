# What was written against the release, or stored by it, must keep working.

add_test_programs(trainer_support release/test_*.c)

# Each program is built twice: as a binary of that time, and as its source would be today.
set(released_headers ${CMAKE_CURRENT_SOURCE_DIR}/data/release-0.1/headers)
set(todays_headers ${PROJECT_SOURCE_DIR}/include)
add_executable(release.layout release/programs/layout.c)
add_test(NAME release.layout COMMAND release.layout)
foreach(age released todays)
  add_library(${age}_api INTERFACE)
  target_include_directories(${age}_api INTERFACE ${${age}_headers})
  target_compile_options(${age}_api INTERFACE -Werror -Wno-deprecated-declarations)
  target_compile_definitions(${age}_api INTERFACE RELEASE_HEADERS=$<STREQUAL:${age},released>
                             SOURCE_FOLDER="${PROJECT_SOURCE_DIR}"
                             STAND_IN_PATH="$<TARGET_FILE:stand_in>")
  add_library(${age}_facts OBJECT release/programs/facts.c)
  target_link_libraries(${age}_facts PRIVATE ${age}_api)
  target_link_libraries(release.layout PRIVATE ${age}_facts)

  foreach(program ops optim train)
    set(name release.${program}_with_${age}_headers)
    add_executable(${name} release/programs/${program}.c release/programs/program.c)
    # By file, since the targets would bring today's headers.
    target_link_libraries(${name} PRIVATE ${age}_api $<TARGET_LINKER_FILE:orthic-train>
                                          $<TARGET_LINKER_FILE:orthic> m)
    add_dependencies(${name} orthic orthic-train stand_in)
    set_target_properties(${name} PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:orthic>)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT OMP_WAIT_POLICY=passive)
  endforeach()
endforeach()

# A binary of that time asks the loader for these names.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_test(NAME release.sonames
           COMMAND test "$<TARGET_SONAME_FILE_NAME:orthic> $<TARGET_SONAME_FILE_NAME:orthic-train>"
                   = "liborthic.so.0 liborthic-train.so.0")
endif()
