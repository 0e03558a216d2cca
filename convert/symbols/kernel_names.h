// Names addresses in the kernel and its modules, from a kallsyms that is known to be that of the
// recording's kernel, or not at all. One thread at a time may call it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "convert/base/build_id.h"
#include "convert/binary/search.h"
#include "convert/profile/kernel.h"
#include "convert/profile/module_names.h"
#include "convert/symbols/kallsyms.h"

namespace unwindfs::symbols {

struct KernelModuleToName {
  std::string path;  // Of its .ko file, or "[name]".
  BuildId build_id;
  uint64_t start = 0;
};

struct KallsymsFile {
  int fd = -1;
  bool is_recorded = false;  // Saved with the recording. Otherwise it is the running kernel's.
};

class KernelNames {
 public:
  KernelNames(profile::RecordedKernel kernel, KallsymsFile file, const binary::BinarySearch& search,
              const binary::RecordingFacts& facts);

  void NameKernel(std::span<const uint64_t> offsets, profile::ModuleNames& names) const;
  void NameModule(const KernelModuleToName& module, std::span<const uint64_t> offsets,
                  profile::ModuleNames& names) const;

 private:
  bool TryKallsyms(int fd, bool is_vouched_for = false);
  void Name(uint64_t base, std::string_view module, std::span<const uint64_t> offsets,
            profile::ModuleNames& names) const;

  profile::RecordedKernel kernel_;
  std::optional<Kallsyms> kallsyms_;
  uint64_t reference_address_ = 0;  // In that kallsyms.
  bool is_running_ = false;
};

}  // namespace unwindfs::symbols
