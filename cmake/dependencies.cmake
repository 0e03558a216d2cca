# The libraries that the program uses. All are Debian 12 packages.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(tl-expected REQUIRED)
foreach(module fuse3 libacl libarchive libdeflate libdw libelf liblzma libpcre2-8 libseccomp
               libsystemd libxxhash libzstd sqlite3 zlib)
  pkg_check_modules(${module} REQUIRED IMPORTED_TARGET ${module})
endforeach()
find_library(IBERTY_LIBRARY iberty REQUIRED)
