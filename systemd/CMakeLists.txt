# The units, their settings and their helpers.
file(CREATE_LINK ../../bin/unwindfs ${CMAKE_CURRENT_BINARY_DIR}/service-mount SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/service-mount DESTINATION libexec/unwindfs)
install(PROGRAMS write-rows DESTINATION libexec/unwindfs)
install(FILES unwindfs-rows.timer DESTINATION lib/systemd/system)

install(FILES unwindfs.sysusers DESTINATION lib/sysusers.d RENAME unwindfs.conf)
install(FILES unwindfs.tmpfiles DESTINATION lib/tmpfiles.d RENAME unwindfs.conf)

# The units name the prefix, which `cmake --install --prefix` and cpack choose only then.
install(CODE "set(sources [[${CMAKE_CURRENT_SOURCE_DIR}]])
              set(scratch [[${CMAKE_CURRENT_BINARY_DIR}]])")
install(SCRIPT install_units.cmake)
