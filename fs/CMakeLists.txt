# The program. All but main() is a library, which the tests link too.
add_library(unwindfs_fs STATIC)
unwindfs_sources(unwindfs_fs RECURSE *.cc EXCEPT main.cc static_libraries.cc)
target_compile_definitions(unwindfs_fs
  PUBLIC FUSE_USE_VERSION=314 UNWINDFS_VERSION="${PROJECT_VERSION}")
target_link_libraries(unwindfs_fs
  PUBLIC unwindfs_index PkgConfig::fuse3
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog PkgConfig::libacl
          PkgConfig::libseccomp PkgConfig::libxxhash)

add_executable(unwindfs main.cc)
target_link_libraries(unwindfs PRIVATE unwindfs_fs)
set_target_properties(unwindfs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
