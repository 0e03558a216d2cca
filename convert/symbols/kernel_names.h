// Names addresses in the kernel and its modules, from a kallsyms that is known to be that of the
// recording's kernel, or not at all. One thread at a time may call it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "convert/base/build_id.h"
#include "convert/binary/search.h"
#include "convert/profile/module_names.h"
#include "convert/symbols/kallsyms.h"

namespace unwindfs::symbols {

// What the recording says about its kernel. The addresses are the original ones.
struct RecordedKernel {
  BuildId build_id;
  std::string reference = "_text";  // The symbol that offsets in the kernel count from.
  uint64_t reference_address = 0;
  uint64_t end_address = 0;  // Of its mapping.
};

struct KernelModuleToName {
  std::string path;  // Of its .ko file, or "[name]".
  BuildId build_id;
  uint64_t start = 0;
};

struct KallsymsFile {
  int fd = -1;
  bool is_recorded = false;  // Saved with the recording. Otherwise it is the running kernel's.
};

// "snd_hda" for /lib/modules/6.1/snd-hda.ko.xz, as kallsyms has it.
std::string KernelModuleName(std::string_view path);

class KernelNames {
 public:
  KernelNames(RecordedKernel kernel, KallsymsFile file, const binary::BinarySearch& search,
              const binary::RecordingFacts& facts);

  void NameKernel(std::span<const uint64_t> offsets, profile::ModuleNames& names) const;
  void NameModule(const KernelModuleToName& module, std::span<const uint64_t> offsets,
                  profile::ModuleNames& names) const;

 private:
  bool TryKallsyms(int fd, bool is_vouched_for = false);
  void Name(uint64_t base, std::string_view module, std::span<const uint64_t> offsets,
            profile::ModuleNames& names) const;

  RecordedKernel kernel_;
  std::optional<Kallsyms> kallsyms_;
  uint64_t reference_address_ = 0;  // In that kallsyms.
  bool is_running_ = false;
};

}  // namespace unwindfs::symbols
