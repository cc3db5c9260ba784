cmake_minimum_required(VERSION 3.13)
project(consumer C CXX)

find_package(hunkgc 999 QUIET)
if(hunkgc_FOUND)
  message(FATAL_ERROR "a later version than is installed was found")
endif()
find_package(hunkgc 0.1 REQUIRED)

add_executable(leaky leaky.c)
target_link_libraries(leaky hunkgc::hunkgc)
foreach(library hunkgc static malloc)
  add_executable(only_new_${library} only_new.cpp)
  target_link_libraries(only_new_${library} hunkgc::${library})
endforeach()

enable_testing()
add_test(NAME no_leaks COMMAND hunkgc::command run -- $<TARGET_FILE:leaky>)
