cmake_minimum_required(VERSION 3.25)
project(unwindfs VERSION 2.0.0 LANGUAGES CXX
  DESCRIPTION "Stack-free views of perf DWARF recordings")

option(UNWINDFS_TESTS "Build the tests" ON)
option(UNWINDFS_WERROR "Treat compiler warnings as errors" OFF)
option(UNWINDFS_FUZZ "Give the library the coverage counters that guide libFuzzer" OFF)
set(UNWINDFS_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/sources.cmake)

add_subdirectory(convert)
add_subdirectory(index)
add_subdirectory(fs)
include(cmake/static.cmake)
add_subdirectory(systemd)
add_subdirectory(packaging)
if(UNWINDFS_FUZZ)
  target_compile_options(unwindfs_convert PRIVATE -fsanitize=fuzzer-no-link)
endif()

if(UNWINDFS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
