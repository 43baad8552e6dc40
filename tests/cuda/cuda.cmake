# The back end against a stand-in for NVIDIA's libraries, which is never installed.

foreach(name stand_in old_stand_in)
  add_library(${name} SHARED cuda/stand_in/driver.c cuda/stand_in/blas.c)
  target_include_directories(${name} PRIVATE ../include ../src)
  target_link_libraries(${name} PRIVATE m)
endforeach()
target_compile_definitions(old_stand_in PRIVATE BEFORE_CUDA_12_5)
set_target_properties(old_stand_in PROPERTIES OUTPUT_NAME cublas SOVERSION 12
                                              LIBRARY_OUTPUT_DIRECTORY old_stand_in)

add_library(gpu_support STATIC support/gpus.c)
target_link_libraries(gpu_support PUBLIC test_support)
target_compile_definitions(gpu_support PUBLIC STAND_IN_PATH="$<TARGET_FILE:stand_in>"
                                              OLD_STAND_IN_PATH="$<TARGET_FILE:old_stand_in>")
add_dependencies(gpu_support stand_in old_stand_in)
add_test_programs(gpu_support cuda/test_*.c)
add_custom_target(cuda_tests)
add_dependencies(cuda_tests ${added_programs})

find_package(CUDAToolkit 12 QUIET)
find_library(driver_stub cuda PATHS ${CUDAToolkit_LIBRARY_DIR}/stubs NO_DEFAULT_PATH)
if(TARGET CUDA::cublas AND driver_stub AND NOT ORTHIC_SANITIZE)
  target_include_directories(cuda.headers SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(cuda.headers PRIVATE TOOLKIT_CUBLAS="$<TARGET_FILE:CUDA::cublas>"
                                                  TOOLKIT_DRIVER_STUB="${driver_stub}")
endif()
