#include "convert/symbols/kernel_names.h"

#include <algorithm>

#include "convert/base/file_io.h"
#include "convert/binary/host.h"
#include "convert/binary/regular_file.h"

namespace unwindfs::symbols {
namespace {

constexpr size_t kMaxKallsymsBytes = 256 << 20;

// For a recording without the kernel's build id. The kernel's extent has to agree as well.
bool MayBeThisMachine(const binary::RecordingFacts& facts) {
  const binary::Host host = binary::Host::Current();
  return (facts.os_release.empty() || facts.os_release == host.os_release) &&
         (facts.hostname.empty() || facts.hostname == host.hostname);
}

}  // namespace

KernelNames::KernelNames(profile::RecordedKernel kernel, KallsymsFile file,
                         const binary::BinarySearch& search, const binary::RecordingFacts& facts)
    : kernel_(std::move(kernel)) {
  // kptr_restrict hid the kernel's address from perf, so the offsets mean nothing.
  if (kernel_.reference_address == 0) return;
  if (file.is_recorded) {
    if (TryKallsyms(file.fd, /*is_vouched_for=*/true)) return;
  } else if (kernel_.build_id.empty() ? MayBeThisMachine(facts)
                                      : kernel_.build_id.Matches(binary::RunningKernelBuildId())) {
    is_running_ = TryKallsyms(file.fd);
    if (is_running_) return;
  }
  if (kernel_.build_id.empty()) return;

  // `perf record` keeps a copy for each kernel that it has run on.
  const std::string copy = "/[kernel.kallsyms]/" + kernel_.build_id.Hex() + "/kallsyms";
  const auto try_cache = [&](const std::string& root, const char* directory) {
    return !root.empty() && TryKallsyms(binary::OpenRegularFile(root + directory + copy).get());
  };
  for (const std::string& directory : search.buildid_dirs) {
    if (try_cache(directory, "")) return;
  }
  if (try_cache(search.owner_home, "/.debug")) return;
  for (const std::string& root : search.symfs) {
    if (try_cache(root, "/.debug")) return;
  }
}

bool KernelNames::TryKallsyms(int fd, bool is_vouched_for) {
  if (fd < 0) return false;
  // By position, since the descriptor may be shared with other processes.
  std::string text;
  Blob block(1 << 20);
  while (text.size() < kMaxKallsymsBytes) {
    const Result<size_t> size = ReadFullAt(fd, block, text.size());
    if (!size) return false;
    text.append(AsText(Bytes(block).first(*size)));
    if (*size < block.size()) break;
  }
  Kallsyms kallsyms(std::move(text));
  const std::optional<uint64_t> reference = kallsyms.AddressOf(kernel_.reference);
  if (!reference || (kernel_.build_id.empty() && *reference != kernel_.reference_address))
    return false;
  // Without KASLR every kernel starts at one address, but hardly two builds end at one.
  if (kernel_.build_id.empty() && !is_vouched_for &&
      kallsyms.AddressOf("_etext") != kernel_.end_address &&
      kallsyms.AddressOf("_edata") != kernel_.end_address) {
    return false;
  }
  reference_address_ = *reference;
  kallsyms_ = std::move(kallsyms);
  return true;
}

void KernelNames::Name(uint64_t base, std::string_view module, std::span<const uint64_t> offsets,
                       profile::ModuleNames& names) const {
  if (!kallsyms_) return;
  for (const uint64_t offset : offsets) {
    std::optional<profile::Symbol> symbol = kallsyms_->Find(base + offset, module);
    if (!symbol || symbol->start < base) continue;
    symbol->start -= base;
    names.Add(offset, {.symbol = *symbol});
  }
}

// KASLR moves the kernel as a whole, so an offset is good in any boot.
void KernelNames::NameKernel(std::span<const uint64_t> offsets, profile::ModuleNames& names) const {
  Name(reference_address_, "", offsets, names);
}

void KernelNames::NameModule(const KernelModuleToName& module, std::span<const uint64_t> offsets,
                             profile::ModuleNames& names) const {
  const std::string name = profile::KernelModuleName(module.path);
  const std::optional<uint64_t> base = kallsyms_ ? kallsyms_->ModuleBase(name) : std::nullopt;
  if (!base || name.empty()) return;
  // The kernel's build id says nothing of a module, which may have been rebuilt and loaded again.
  // It needs an id of its own, or to be where it was.
  const BuildId loaded =
      is_running_ ? binary::BuildIdInNotes("/sys/module/" + name + "/notes/.note.gnu.build-id")
                  : BuildId();
  const bool is_same =
      !loaded.empty() && !module.build_id.empty()
          ? loaded.Matches(module.build_id)
          : reference_address_ == kernel_.reference_address && *base == module.start;
  if (is_same) Name(*base, name, offsets, names);
}

}  // namespace unwindfs::symbols
