#include "convert/binary/host.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/utsname.h>

#include <ctime>

namespace unwindfs {
namespace {

int64_t ReadClock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

Host Host::Current() {
  utsname names{};
  uname(&names);
  const int64_t now = ReadClock(CLOCK_REALTIME);
  return {.arch = names.machine,
          .hostname = names.nodename,
          .os_release = names.release,
          .booted_ns = now - ReadClock(CLOCK_BOOTTIME),
          .wall_offset_ns = now - ReadClock(CLOCK_MONOTONIC_RAW)};
}

Blob OwnVdso() {
  const auto* start = reinterpret_cast<const uint8_t*>(getauxval(AT_SYSINFO_EHDR));
  if (start == nullptr) return {};
  // The kernel maps the whole file, and the section headers are its last part.
  const auto header = Load<ElfW(Ehdr)>(start);
  return {start, start + header.e_shoff + size_t{header.e_shnum} * header.e_shentsize};
}

}  // namespace unwindfs
