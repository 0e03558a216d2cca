// The same objects are linked twice: with shared libraries for the Debian package, and statically.
#pragma once

#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <span>

namespace unwindfs::job {

// Such a program can load no library, and so none of the host's modules for looking up users.
inline bool IsStaticProgram() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::span segments(reinterpret_cast<const ElfW(Phdr)*>(getauxval(AT_PHDR)),
                           getauxval(AT_PHNUM));
  return std::ranges::none_of(
      segments, [](const ElfW(Phdr) & segment) { return segment.p_type == PT_INTERP; });
}

}  // namespace unwindfs::job
