# Each NAME_bench.cc is a program that `tests/bench/run NAME` starts.
find_package(benchmark REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_bench.cc)
foreach(source ${sources})
  cmake_path(GET source STEM target)
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE test_support benchmark::benchmark
                                          $<TARGET_NAME_IF_EXISTS:unwindfs_fs>)
  if(TARGET unwindfs)
    add_dependencies(${target} unwindfs)
  endif()
endforeach()
