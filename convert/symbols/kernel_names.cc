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

void NameFromKallsyms(const Kallsyms& kallsyms, uint64_t base, std::string_view module,
                      std::span<const uint64_t> offsets, profile::ModuleNames& names) {
  for (const uint64_t offset : offsets) {
    std::optional<profile::Symbol> symbol = kallsyms.Find(base + offset, module);
    if (!symbol || symbol->start < base) continue;
    symbol->start -= base;
    names.Add(offset, {.symbol = *symbol});
  }
}

}  // namespace

const KernelNames::Table* KernelNames::Saved() {
  if (!saved_) saved_ = ReadSaved();
  return *saved_ ? &**saved_ : nullptr;
}

const KernelNames::Table* KernelNames::Running() {
  if (!running_) {
    const bool may_be_it =
        !file_.is_recorded &&
        (kernel_.build_id.empty() ? MayBeThisMachine(facts_)
                                  : kernel_.build_id.Matches(binary::RunningKernelBuildId()));
    running_ = Read(may_be_it ? file_.fd : -1);
  }
  return *running_ ? &**running_ : nullptr;
}

std::optional<KernelNames::Table> KernelNames::ReadSaved() const {
  std::optional<Table> table = Read(file_.is_recorded ? file_.fd : -1, /*is_vouched_for=*/true);
  if (table || kernel_.build_id.empty()) return table;

  // `perf record` keeps a copy for each kernel that it has run on.
  const std::string copy = "/[kernel.kallsyms]/" + kernel_.build_id.Hex() + "/kallsyms";
  const auto try_cache = [&](const std::string& root, const char* directory) {
    if (!table && !root.empty())
      table = Read(binary::OpenRegularFile(root + directory + copy).get());
  };
  for (const std::string& directory : search_.buildid_dirs) try_cache(directory, "");
  try_cache(search_.owner_home, "/.debug");
  for (const std::string& root : search_.symfs) try_cache(root, "/.debug");
  return table;
}

std::optional<KernelNames::Table> KernelNames::Read(int fd, bool is_vouched_for) const {
  // Where kptr_restrict hid the kernel's address from perf, the offsets mean nothing.
  if (fd < 0 || kernel_.reference_address == 0) return std::nullopt;
  constexpr size_t kBlockBytes = 1 << 20;
  ByteWriter text;
  text.Reserve(12 * kBlockBytes);
  for (size_t size = kBlockBytes; size == kBlockBytes && text.size() < kMaxKallsymsBytes;) {
    // By position, since the descriptor may be shared with other processes.
    const size_t offset = text.size();
    const Result<size_t> read = ReadFullAt(fd, {text.Extend(kBlockBytes), kBlockBytes}, offset);
    if (!read) return std::nullopt;
    size = *read;
    text.Truncate(offset + size);
  }
  Kallsyms kallsyms(std::move(text));
  const std::optional<uint64_t> reference = kallsyms.AddressOf(kernel_.reference);
  if (!reference || (kernel_.build_id.empty() && *reference != kernel_.reference_address))
    return std::nullopt;
  // Without KASLR every kernel starts at one address, but hardly two builds end at one.
  if (kernel_.build_id.empty() && !is_vouched_for &&
      kallsyms.AddressOf("_etext") != kernel_.end_address &&
      kallsyms.AddressOf("_edata") != kernel_.end_address) {
    return std::nullopt;
  }
  return Table{std::move(kallsyms), *reference};
}

// KASLR moves the kernel as a whole, so an offset is good in any boot. A copy comes first, since
// the kernel takes long to print its symbols, but not if it was cut short or is a bundle's.
void KernelNames::NameKernel(std::span<const uint64_t> offsets, profile::ModuleNames& names) {
  const Table* copy = Saved();
  const bool is_whole = copy != nullptr && copy->kallsyms.AddressOf("_etext").has_value();
  if (const Table* table = is_whole || Running() == nullptr ? copy : Running()) {
    NameFromKallsyms(table->kallsyms, table->reference_address, "", offsets, names);
  }
}

void KernelNames::NameModule(const KernelModuleToName& module, std::span<const uint64_t> offsets,
                             profile::ModuleNames& names) {
  const std::string name = profile::KernelModuleName(module.path);
  const Table* table = Running() != nullptr ? Running() : Saved();
  const std::optional<uint64_t> base =
      table != nullptr ? table->kallsyms.ModuleBase(name) : std::nullopt;
  if (!base || name.empty()) return;
  // The kernel's build id says nothing of a module, which may have been rebuilt and loaded again.
  // It needs an id of its own, or to be where it was.
  const BuildId loaded =
      table == Running()
          ? binary::BuildIdInNotes("/sys/module/" + name + "/notes/.note.gnu.build-id")
          : BuildId();
  const bool is_same =
      !loaded.empty() && !module.build_id.empty()
          ? loaded.Matches(module.build_id)
          : table->reference_address == kernel_.reference_address && *base == module.start;
  if (is_same) NameFromKallsyms(table->kallsyms, *base, name, offsets, names);
}

}  // namespace unwindfs::symbols
