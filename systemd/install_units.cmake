# Runs at install time, with `sources` and `scratch` set to this directory and its build directory.
set(prefix "${CMAKE_INSTALL_PREFIX}")
set(at "@")

function(install_unit template destination name)
  configure_file("${sources}/${template}" "${scratch}/${name}" @ONLY NO_SOURCE_PERMISSIONS)
  # CMake skips a file whose time matches, and two units here have the same name.
  file(REMOVE "$ENV{DESTDIR}${prefix}/lib/systemd/${destination}/${name}")
  file(INSTALL "${scratch}/${name}" DESTINATION "${prefix}/lib/systemd/${destination}")
  file(REMOVE "${scratch}/${name}")
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()

set(description "Stack-free views of perf recordings")
set(settings "Environment=SOURCE=/var/lib/unwindfs/raw MOUNTPOINT=/mnt/sanitized
Environment=OPTIONS=eager,readers=unwindfs
EnvironmentFile=-/etc/unwindfs/unwindfs.conf")
install_unit(unwindfs.service.in system unwindfs.service)

set(description "Stack-free views of perf recordings (%i)")
set(settings "EnvironmentFile=/etc/unwindfs/%i.conf")
install_unit(unwindfs.service.in system unwindfs@.service)

install_unit(unwindfs-record.service.in system unwindfs-record.service)
install_unit(unwindfs-rows.service.in system unwindfs-rows.service)
install_unit(unwindfs.user.service.in user unwindfs.service)

# Only an install for the whole system writes to /etc, and never over the operator's settings.
if(prefix MATCHES "^/usr(/local)?/?$" AND NOT EXISTS "$ENV{DESTDIR}/etc/unwindfs/unwindfs.conf")
  file(INSTALL "${sources}/unwindfs.conf" DESTINATION /etc/unwindfs)
endif()
