#include "convert/sanitize/anonymizer.h"

#include <algorithm>

#include "convert/perfdata/off_cpu.h"
#include "convert/perfdata/read_format.h"

namespace unwindfs::sanitize {

Anonymizer::Anonymizer(Policy policy, VerdictLookup verdict_of)
    : active_(policy == Policy::kAnonymous),
      layout_(origins_),
      names_(policy, origins_, std::move(verdict_of), [this](uint32_t pid) { return Pid(pid); }) {}

uint32_t Anonymizer::Pid(uint32_t pid) {
  if (!active_ || pid == 0 || pid == perf::kNoPid) return pid;
  const auto [entry, is_new] = pids_.try_emplace(pid, kFirstSyntheticPid + pids_.size());
  if (is_new) origins_.pids[entry->second] = pid;
  return entry->second;
}

uint64_t Anonymizer::EventId(uint64_t id) {
  if (!active_ || id == 0) return id;
  return event_ids_.try_emplace(id, 1 + event_ids_.size()).first->second;
}

uint64_t Anonymizer::Time(uint64_t time_ns) {
  // Everyone knows where the dummy times start, so shifting them would show by how much.
  if (!active_ || time_ns == 0 || perf::IsDummyTime(time_ns)) return time_ns;
  if (!origins_.first_time_ns) origins_.first_time_ns = time_ns;
  // No clock gets further. Such a time may be a dummy one that has been shifted before.
  return std::min<uint64_t>(origins_.ViewTime(time_ns), INT64_MAX);
}

uint64_t Anonymizer::CodeAddress(uint64_t address, CodeSpaces spaces) const {
  if (!active_ || address == 0) return address;
  const process::Mapping* mapping = spaces.Find(RuntimeAddr{address});
  if (mapping != nullptr) return layout_.Translate(RuntimeAddr{address}, *mapping);
  return address >> 63 != 0 ? kUnmappedKernelAddress : kUnmappedUserAddress;
}

Result<> Anonymizer::Apply(perf::Mmap& mmap, const process::Mapping& mapping) {
  const process::MappedFile& file = *mapping.file;
  const std::string& name = names_.Of(file);
  if (file.kind != process::FileKind::kKernel) mmap.path = name;
  if (!active_) return {};
  const SyntheticLayout::Placed placed = mapping.start < mapping.end
                                             ? TRY(layout_.Place(mapping, name, mmap.pid))
                                             : SyntheticLayout::Placed{};
  mmap.pid = Pid(mmap.pid);
  mmap.tid = Pid(mmap.tid);
  mmap.start = placed.start;
  mmap.length = placed.length;
  mmap.major = mmap.minor = 0;
  mmap.inode = mmap.generation = 0;
  if (file.kind == process::FileKind::kKernel) {
    // perf moves the kernel's symbols by how far pgoff is from the symbol that ends the name.
    const bool has_symbol = mmap.pgoff != 0 && placed.length != 0;
    mmap.pgoff = has_symbol ? placed.start - Raw(mapping.offset) : 0;
    mmap.path = mmap.path.substr(0, mmap.path.find('/'));
    return {};
  }
  // In any but a file's record, pgoff holds an address or nothing.
  if (file.kind != process::FileKind::kFile)
    mmap.pgoff = file.kind == process::FileKind::kAnonymous ? placed.start : 0;
  return {};
}

Result<> Anonymizer::Apply(perf::Ksymbol& symbol, const process::Mapping& mapping) {
  if (!active_) return {};
  symbol.name = names_.Of(*mapping.file);
  symbol.start = TRY(layout_.Place(mapping, names_.Of(*mapping.file), perf::kNoPid)).start;
  return {};
}

void Anonymizer::AppendReadValues(Words values, uint64_t read_format, ByteWriter& out) {
  const perf::ReadFormat format(read_format);
  const size_t start = out.size();
  out.Append(values.bytes());
  for (size_t i = 0; format.has_ids() && i < format.CounterCount(values); ++i) {
    out.Patch(start + 8 * format.IdIndex(i), EventId(values[format.IdIndex(i)]));
  }
}

}  // namespace unwindfs::sanitize
