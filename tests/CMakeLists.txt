find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# Optimizing the tests costs more time in the compiler than it saves in the run.
add_compile_options(-O0)

add_library(test_support STATIC)
unwindfs_sources(test_support support/*.cc)
target_link_libraries(test_support PUBLIC unwindfs_convert GTest::gmock nlohmann_json::nlohmann_json)
target_compile_definitions(test_support PRIVATE
  UNWINDFS_SOURCE_DIR="${PROJECT_SOURCE_DIR}" UNWINDFS_BINARY_DIR="${PROJECT_BINARY_DIR}")

# Each directory that holds a *_test.cc is one program: tests/convert/base is convert_base_test.
# Its tests are labelled e2e when it is under e2e/, and unit otherwise.
add_custom_target(unit_tests)
add_custom_target(concurrent_tests)  # The unit tests that are worth running under TSan.
file(GLOB_RECURSE directories CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
list(TRANSFORM directories REPLACE "/[^/]*$" "")
list(REMOVE_DUPLICATES directories)
foreach(directory ${directories})
  string(MAKE_C_IDENTIFIER ${directory}_test target)
  add_executable(${target})
  unwindfs_sources(${target} ${directory}/*.cc)
  target_link_libraries(${target} PRIVATE test_support GTest::gmock_main rapidcheck)
  if(directory MATCHES "^index")
    target_link_libraries(${target} PRIVATE unwindfs_index)
  elseif(directory MATCHES "^(fs|e2e)")
    target_link_libraries(${target} PRIVATE unwindfs_fs)
    add_dependencies(${target} unwindfs)  # It is also the worker that runs a conversion.
  endif()
  if(directory MATCHES "^e2e")
    set(label e2e)
  else()
    set(label unit)
    add_dependencies(unit_tests ${target})
    if(directory MATCHES "^(fs|index|convert/pipeline|convert/perfdata)")
      add_dependencies(concurrent_tests ${target})
    endif()
  endif()
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${label} TIMEOUT 600)
endforeach()

add_subdirectory(bench)
add_subdirectory(fuzz)

if(TARGET unwindfs-static)
  add_dependencies(e2e_dist_test unwindfs-static installed_files)
  add_dependencies(benchmarks unwindfs-static)
endif()
