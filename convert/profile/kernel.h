// What the kernel and its modules are known by, in a view and in kallsyms.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "convert/base/build_id.h"

namespace unwindfs::profile {

// What the kernel's mapping record says.
struct RecordedKernel {
  BuildId build_id;
  std::string reference = "_text";  // The symbol that offsets in the kernel count from.
  uint64_t reference_address = 0;
  uint64_t end_address = 0;  // Of its mapping.
};

// "snd_hda" for /lib/modules/6.1/snd-hda.ko.xz, as kallsyms has it.
std::string KernelModuleName(std::string_view path);

// kallsyms has no sizes, so where a bundle leaves symbols out it ends the one before with this.
inline constexpr std::string_view kUnsampledSymbol = "__unsampled";

}  // namespace unwindfs::profile
