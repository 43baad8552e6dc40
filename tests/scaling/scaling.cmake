# A model of many cores. Its own pool, spin_pause and kernel tables come before those of the
# libraries, which the linker then leaves out.
add_executable(scaling.step scaling/test_step.c scaling/modelled_step.c scaling/counting_kernels.c
                            scaling/virtual_threads.c scaling/address_space.c)
target_link_libraries(scaling.step PRIVATE test_support trainer_static)
set(wrapped matmul_all attention_forward attention_backward team_run_region memory_allocate free
            memset memcpy)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(scaling.step PRIVATE ${wrapped})
set_target_properties(scaling.step PROPERTIES SUFFIX .test)
add_test(NAME scaling.step COMMAND scaling.step)
set_tests_properties(scaling.step PROPERTIES TIMEOUT 900)
