// Names addresses in the kernel and its modules, from a kallsyms that is known to be that of the
// recording's kernel, or not at all. One thread at a time may call it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include <utility>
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
  // It borrows all but `kernel`, and reads nothing until it is asked.
  KernelNames(profile::RecordedKernel kernel, KallsymsFile file, const binary::BinarySearch& search,
              const binary::RecordingFacts& facts)
      : kernel_(std::move(kernel)), file_(file), search_(search), facts_(facts) {}

  void NameKernel(std::span<const uint64_t> offsets, profile::ModuleNames& names);
  void NameModule(const KernelModuleToName& module, std::span<const uint64_t> offsets,
                  profile::ModuleNames& names);

 private:
  struct Table {
    Kallsyms kallsyms;
    uint64_t reference_address = 0;
  };

  // Each is null if there is none of the recording's kernel.
  const Table* Saved();
  const Table* Running();
  std::optional<Table> ReadSaved() const;
  std::optional<Table> Read(int fd, bool is_vouched_for = false) const;

  profile::RecordedKernel kernel_;
  KallsymsFile file_;
  const binary::BinarySearch& search_;
  const binary::RecordingFacts& facts_;
  std::optional<std::optional<Table>> saved_;
  std::optional<std::optional<Table>> running_;
};

}  // namespace unwindfs::symbols
