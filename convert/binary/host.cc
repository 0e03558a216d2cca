#include "convert/binary/host.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/utsname.h>

#include <ctime>

#include "convert/base/clock.h"
#include "convert/base/cursor.h"
#include "convert/base/file_io.h"

namespace unwindfs::binary {

Host Host::Current() {
  utsname names{};
  uname(&names);
  const int64_t now = WallClockNs();
  return {.arch = names.machine,
          .hostname = names.nodename,
          .os_release = names.release,
          .booted_ns = now - static_cast<int64_t>(ReadClockNs(CLOCK_BOOTTIME)),
          .wall_offset_ns = now - static_cast<int64_t>(ReadClockNs(CLOCK_MONOTONIC_RAW))};
}

Blob OwnVdso() {
  const auto* start = reinterpret_cast<const uint8_t*>(getauxval(AT_SYSINFO_EHDR));
  if (start == nullptr) return {};
  // The kernel maps the whole file, and the section headers are its last part.
  const auto header = Load<ElfW(Ehdr)>(start);
  return {start, start + header.e_shoff + size_t{header.e_shnum} * header.e_shentsize};
}

BuildId BuildIdInNotes(const std::string& path) {
  constexpr size_t kMaxNotesBytes = 1 << 20;
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::string notes = fd ? ReadToEnd(fd.get(), kMaxNotesBytes).value_or("") : "";
  for (Cursor in(AsBytes(notes)); in.ok() && in.left() > 0;) {
    const uint32_t name_size = in.U32();
    const uint32_t size = in.U32();
    const uint32_t type = in.U32();
    const std::string_view name = in.FixedString(AlignUp(name_size, 4));
    const Bytes contents = in.Take(AlignUp(size, 4));
    if (in.ok() && type == NT_GNU_BUILD_ID && name == "GNU") return BuildId(contents.first(size));
  }
  return {};
}

BuildId RunningKernelBuildId() { return BuildIdInNotes("/sys/kernel/notes"); }

}  // namespace unwindfs::binary
