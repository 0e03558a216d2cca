#include "convert/symbols/kallsyms.h"

#include <algorithm>
#include <charconv>

namespace unwindfs::symbols {
namespace {

constexpr uint64_t kKernelPageSize = 4096;

}  // namespace

Kallsyms::Kallsyms(std::string text) : text_(std::make_unique<std::string>(std::move(text))) {
  for (std::string_view rest = *text_; !rest.empty();) {
    std::string_view row = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), row.size() + 1));
    Line line;
    row.remove_prefix(std::from_chars(row.begin(), row.end(), line.address, 16).ptr - row.begin());
    if (line.address == 0 || row.size() < 4 || row[0] != ' ' || row[2] != ' ') continue;
    line.is_code = std::string_view("tTwW").find(row[1]) != std::string_view::npos;
    line.name = row.substr(3);
    if (const size_t tab = line.name.find("\t["); tab != std::string_view::npos) {
      line.module = line.name.substr(tab + 2, line.name.size() - tab - 3);
      line.name = line.name.substr(0, tab);
    }
    if (!line.name.starts_with('$')) lines_.push_back(line);
  }
  const auto by_address = [](const Line& a, const Line& b) { return a.address < b.address; };
  if (!std::is_sorted(lines_.begin(), lines_.end(), by_address)) {
    std::stable_sort(lines_.begin(), lines_.end(), by_address);
  }
}

std::optional<uint64_t> Kallsyms::AddressOf(std::string_view name) const {
  for (const Line& line : lines_) {
    if (line.name == name && line.module.empty()) return line.address;
  }
  return std::nullopt;
}

std::optional<uint64_t> Kallsyms::ModuleBase(std::string_view module) const {
  for (const Line& line : lines_) {
    if (line.is_code && line.module == module) return line.address & ~(kKernelPageSize - 1);
  }
  return std::nullopt;
}

std::optional<profile::Symbol> Kallsyms::Find(uint64_t address, std::string_view module) const {
  const auto next = std::partition_point(lines_.begin(), lines_.end(),
                                         [&](const Line& line) { return line.address <= address; });
  if (next == lines_.begin()) return std::nullopt;
  // Of several names for one address, perf shows the last.
  const Line& line = *(next - 1);
  if (!line.is_code || line.module != module || line.name == profile::kUnsampledSymbol)
    return std::nullopt;

  // Nothing says where a module's last function ends. Like perf, allow it a page and the rest.
  uint64_t end = AlignUp(line.address + kKernelPageSize, kKernelPageSize);
  if (next != lines_.end()) {
    end = next->module == module ? next->address : std::min(end, next->address);
  }
  if (address >= end) return std::nullopt;
  return profile::Symbol{.name = line.name, .start = line.address, .size = end - line.address};
}

}  // namespace unwindfs::symbols
