# What `cmake --install` installs, but for systemd/, and the Debian package that cpack makes of it.
set(doc share/doc/unwindfs)

add_custom_command(OUTPUT unwindfs.1.gz DEPENDS ${PROJECT_SOURCE_DIR}/docs/unwindfs.1 VERBATIM
  COMMAND gzip -9nc ${PROJECT_SOURCE_DIR}/docs/unwindfs.1 > unwindfs.1.gz)
add_custom_target(installed_files ALL DEPENDS unwindfs.1.gz)
add_dependencies(installed_files unwindfs)

install(TARGETS unwindfs DESTINATION bin)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/unwindfs.1.gz DESTINATION share/man/man1)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME unwindfs)
install(FILES completion.zsh DESTINATION share/zsh/vendor-completions RENAME _unwindfs)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/sql DESTINATION share/unwindfs)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${doc} PATTERN unwindfs.1 EXCLUDE)
install(FILES copyright ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/CHANGELOG.md
  DESTINATION ${doc})

# The notices of the libraries whose code ends up inside the program.
foreach(package libabsl-dev libcli11-dev libexpected-dev libfmt-dev libiberty-dev libprotozero-dev
                libspdlog-dev libxxhash-dev nlohmann-json3-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  install(FILES ${notice} DESTINATION ${doc}/third-party RENAME ${package} OPTIONAL)
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The unwindfs maintainers")
set(CPACK_STRIP_FILES ON)
# With DESTDIR, the install scripts see the prefix that the files will have on the host.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"A FUSE filesystem that shows each `perf record --call-graph dwarf` file as
a perf.data with ordinary callchains and no copy of any stack, and as pprof,
CTF and flame graphs. Colleagues can read a profile without being able to
read the memory of the programs in it.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# libarchive, Capstone and libdebuginfod are loaded on demand, where dpkg-shlibdeps cannot see them.
string(REGEX MATCH "^[0-9]+" capstone_major ${capstone_VERSION})
set(CPACK_DEBIAN_PACKAGE_DEPENDS "fuse3, libarchive13, libcapstone${capstone_major}, \
systemd | systemd-standalone-sysusers | systemd-sysusers, \
systemd | systemd-standalone-tmpfiles | systemd-tmpfiles")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libdebuginfod1, linux-perf")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
