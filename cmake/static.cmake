# unwindfs-static: a second link of the program's objects, with no shared library. It exists once
# `scripts/install-tools static` has built the libraries of which Debian has no static archive.
set(tools /opt/unwindfs-tools)
if(DEFINED ENV{UNWINDFS_TOOLS})
  set(tools $ENV{UNWINDFS_TOOLS})
endif()
file(GLOB static_tool CONFIGURE_DEPENDS ${tools}/static/.installed)
if(NOT static_tool OR UNWINDFS_SANITIZE)
  return()
endif()

add_executable(unwindfs-static EXCLUDE_FROM_ALL fs/static_libraries.cc $<TARGET_OBJECTS:unwindfs>)
add_dependencies(unwindfs-static unwindfs)
target_include_directories(unwindfs-static SYSTEM PRIVATE ${capstone_INCLUDE_DIRS})
target_link_directories(unwindfs-static PRIVATE ${tools}/static/lib)
# As files: the targets would bring their shared libraries.
set(archives $<TARGET_FILE:unwindfs_fs> $<TARGET_FILE:unwindfs_index> $<TARGET_FILE:unwindfs_convert>)
pkg_check_modules(absl REQUIRED QUIET absl_flat_hash_map absl_node_hash_map absl_strings)
set(libraries ${absl_LIBRARIES} acl archive bz2 capstone deflate dw elf fmt fuse3 lzma pcre2-8
              seccomp spdlog sqlite3 xxhash z zstd Zydis)
list(TRANSFORM libraries PREPEND -l)
list(REMOVE_DUPLICATES libraries)
target_link_libraries(unwindfs-static PRIVATE
  -Wl,--start-group ${archives} ${IBERTY_LIBRARY} ${libraries} -Wl,--end-group)
# scripts/dist learns from the map whose licences to ship.
target_link_options(unwindfs-static PRIVATE -static-pie LINKER:--gc-sections
  LINKER:--wrap=dlopen,--wrap=dlsym,--wrap=dlclose,--wrap=dlerror
  LINKER:-Map=${PROJECT_BINARY_DIR}/unwindfs-static.map)
# glibc does not start a static program that has a RUNPATH.
set_target_properties(unwindfs-static PROPERTIES SKIP_BUILD_RPATH ON UNITY_BUILD OFF LINK_DEPENDS ${static_tool})
