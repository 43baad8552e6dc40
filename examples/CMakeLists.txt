# Builds the examples against an installed Orthic: cmake -S examples -B build/examples
cmake_minimum_required(VERSION 3.21)
project(orthic_examples C)

find_package(orthic REQUIRED)

add_executable(train train.c)
target_link_libraries(train PRIVATE orthic::orthic-train)

add_executable(fit fit.c)
target_link_libraries(fit PRIVATE orthic::orthic)
