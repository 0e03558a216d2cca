#include "convert/windows/kernel_code.h"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "convert/process/file_table.h"
#include "convert/profile/kernel.h"

namespace unwindfs::windows {
namespace {

// The machine is asked soon about an unknown address, and otherwise now and then: a module can take
// the place of another.
constexpr uint64_t kShortestListingIntervalNs = 50'000'000;
constexpr uint64_t kLongestListingIntervalNs = 1'000'000'000;

struct ListedModule {
  std::string name;
  uint64_t length = 0;
};

// "xfs 1970176 2 - Live 0xffffffffc0a00000 (E)". The address is 0 where it is hidden.
std::map<uint64_t, ListedModule> ModulesByAddress(const std::string& text) {
  std::map<uint64_t, ListedModule> modules;
  std::istringstream lines(text);
  for (std::string line, skipped; std::getline(lines, line);) {
    std::istringstream words(line);
    ListedModule module;
    uint64_t start = 0;
    words >> module.name >> module.length >> skipped >> skipped >> skipped >> std::hex >> start;
    if (start != 0) modules[start] = std::move(module);
  }
  return modules;
}

template <typename Parsed>
Blob UntimedRecord(Parsed parsed, const perf::Attr& attr) {
  parsed.id = {.pid = 0, .tid = 0, .cpu = 0};
  ByteWriter out;
  perf::WriteRecord(parsed, attr, out);
  return out.ToBlob();
}

}  // namespace

void KernelCode::Follow(const perf::Mmap& mmap) {
  const bool is_module = process::KindOf(mmap) == process::FileKind::kKernelModule;
  code_[mmap.start] = {mmap.length, is_module ? profile::KernelModuleName(mmap.path) : "",
                       UntimedRecord(mmap, attr_)};
}

void KernelCode::Follow(const perf::Ksymbol& symbol) {
  if (symbol.unregisters()) {
    code_.erase(symbol.start);
  } else {
    code_[symbol.start] = {symbol.length, "", UntimedRecord(symbol, attr_)};
  }
}

void KernelCode::Describe(ByteWriter& out) const {
  for (const auto& [address, code] : code_) out.Append(code.record);
}

bool KernelCode::IsUnknown(uint64_t address) const {
  if (address >> 63 == 0 || address >= perf::kContextGuestUser) return false;
  const auto next = code_.upper_bound(address);
  return next == code_.begin() ||
         address - std::prev(next)->first >= std::prev(next)->second.length;
}

void KernelCode::DescribeNewModules(const perf::Sample& sample, ByteWriter& out) {
  if (sample.time_ns < listed_ns_ + kShortestListingIntervalNs) return;
  bool is_due = sample.time_ns >= listed_ns_ + kLongestListingIntervalNs || IsUnknown(sample.ip);
  for (size_t i = 0; i < sample.callchain.size() && !is_due; ++i)
    is_due = IsUnknown(sample.callchain[i]);
  if (!is_due) return;
  listed_ns_ = sample.time_ns;
  const std::map<uint64_t, ListedModule> listed = ModulesByAddress(list_modules_());
  if (listed.empty()) return;

  std::erase_if(code_, [&listed](const auto& entry) {
    const auto now = listed.find(entry.first);
    return !entry.second.module.empty() &&
           (now == listed.end() || now->second.name != entry.second.module);
  });
  for (const auto& [start, module] : listed) {
    if (code_.contains(start)) continue;
    // From Linux 6.4 the size includes data that lies elsewhere.
    const auto next = code_.upper_bound(start);
    const std::string path = "[" + module.name + "]";
    const perf::Mmap mmap{.type = perf::RecordType::kMmap,
                          .misc = static_cast<uint16_t>(perf::CpuMode::kKernel),
                          .pid = perf::kNoPid,
                          .start = start,
                          .length = next != code_.end()
                                        ? std::min(module.length, next->first - start)
                                        : module.length,
                          .path = path,
                          .id = {.pid = 0, .tid = 0, .time_ns = sample.time_ns, .cpu = 0}};
    Follow(mmap);
    perf::WriteRecord(mmap, attr_, out);
  }
}

}  // namespace unwindfs::windows
