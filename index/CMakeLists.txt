# The SQLite index and the cached view files.
add_library(unwindfs_index STATIC)
unwindfs_sources(unwindfs_index *.cc)
target_link_libraries(unwindfs_index
  PUBLIC unwindfs_convert
  PRIVATE PkgConfig::libxxhash PkgConfig::sqlite3)
