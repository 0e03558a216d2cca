# The library. It knows neither FUSE nor SQLite.
add_library(unwindfs_convert STATIC)
unwindfs_sources(unwindfs_convert RECURSE *.cc)
file(GLOB web_files CONFIGURE_DEPENDS export/web/*)
set(web_files_script ${PROJECT_SOURCE_DIR}/cmake/web_files.cmake)
add_custom_command(OUTPUT web_files.cc DEPENDS ${web_files} ${web_files_script}
  COMMAND ${CMAKE_COMMAND} -DWEB=${CMAKE_CURRENT_SOURCE_DIR}/export/web -DOUTPUT=web_files.cc
          -P ${web_files_script} VERBATIM)
target_sources(unwindfs_convert PRIVATE web_files.cc)
# Conversion is 4% faster with it. For the rest of the code it would only lengthen the build.
target_compile_options(unwindfs_convert PRIVATE $<$<CONFIG:Release>:-O3>)
# A directory is so large a unit that GCC would stop inlining part of the way through it.
target_compile_options(unwindfs_convert PRIVATE
  $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:--param=inline-unit-growth=150>)
target_link_libraries(unwindfs_convert
  PUBLIC fmt::fmt tl::expected absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
         absl::node_hash_map absl::node_hash_set absl::strings Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS}
          PkgConfig::libarchive PkgConfig::libdeflate PkgConfig::libdw PkgConfig::libelf
          PkgConfig::liblzma PkgConfig::libpcre2-8 PkgConfig::libxxhash PkgConfig::libzstd
          PkgConfig::zlib Zydis::Zydis)
# Capstone is loaded on demand, so only its headers are needed.
target_include_directories(unwindfs_convert SYSTEM PRIVATE ${capstone_INCLUDE_DIRS})
