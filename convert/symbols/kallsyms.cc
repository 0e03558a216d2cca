#include "convert/symbols/kallsyms.h"

#include <algorithm>
#include <charconv>

namespace unwindfs::symbols {
namespace {

constexpr uint64_t kKernelPageSize = 4096;

}  // namespace

Kallsyms::Kallsyms(ByteWriter text) : text_(std::move(text)) {
  constexpr size_t kShortLineBytes = 32;
  const std::string_view all = AsText(text_.bytes());
  lines_.reserve(all.size() / kShortLineBytes);
  for (std::string_view rest = all; !rest.empty();) {
    std::string_view row = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), row.size() + 1));
    uint64_t address = 0;
    row.remove_prefix(std::from_chars(row.begin(), row.end(), address, 16).ptr - row.begin());
    if (address == 0 || row.size() < 4 || row[0] != ' ' || row[2] != ' ' || row[3] == '$') continue;
    lines_.push_back({address, static_cast<uint32_t>(&row[1] - all.data()),
                      static_cast<uint32_t>(row.size() - 1)});
  }
  const auto by_address = [](const Line& a, const Line& b) { return a.address < b.address; };
  if (!std::is_sorted(lines_.begin(), lines_.end(), by_address)) {
    std::stable_sort(lines_.begin(), lines_.end(), by_address);
  }
}

Kallsyms::Fields Kallsyms::Split(const Line& line) const {
  const std::string_view row = AsText(text_.bytes()).substr(line.begin, line.size);
  Fields fields{.name = row.substr(2),
                .is_code = std::string_view("tTwW").find(row[0]) != std::string_view::npos};
  if (const size_t tab = fields.name.find("\t["); tab != std::string_view::npos) {
    fields.module = fields.name.substr(tab + 2, fields.name.size() - tab - 3);
    fields.name = fields.name.substr(0, tab);
  }
  return fields;
}

std::optional<uint64_t> Kallsyms::AddressOf(std::string_view name) const {
  for (const Line& line : lines_) {
    if (line.size == name.size() + 2 && Split(line).name == name) return line.address;
  }
  return std::nullopt;
}

std::optional<uint64_t> Kallsyms::ModuleBase(std::string_view module) const {
  for (const Line& line : lines_) {
    if (text_.bytes()[line.begin + line.size - 1] != ']') continue;
    const Fields fields = Split(line);
    if (fields.is_code && fields.module == module) return line.address & ~(kKernelPageSize - 1);
  }
  return std::nullopt;
}

std::optional<profile::Symbol> Kallsyms::Find(uint64_t address, std::string_view module) const {
  const auto next = std::partition_point(lines_.begin(), lines_.end(),
                                         [&](const Line& line) { return line.address <= address; });
  if (next == lines_.begin()) return std::nullopt;
  // Of several names for one address, perf shows the last.
  const Line& line = *(next - 1);
  const Fields fields = Split(line);
  if (!fields.is_code || fields.module != module || fields.name == profile::kUnsampledSymbol)
    return std::nullopt;

  // Nothing says where a module's last function ends. Like perf, allow it a page and the rest.
  uint64_t end = AlignUp(line.address + kKernelPageSize, kKernelPageSize);
  if (next != lines_.end()) {
    end = Split(*next).module == module ? next->address : std::min(end, next->address);
  }
  if (address >= end) return std::nullopt;
  return profile::Symbol{.name = fields.name, .start = line.address, .size = end - line.address};
}

}  // namespace unwindfs::symbols
