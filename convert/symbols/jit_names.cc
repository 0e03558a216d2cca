#include "convert/symbols/jit_names.h"

#include <algorithm>
#include <optional>

#include "convert/symbols/jit_dump_names.h"

namespace unwindfs::symbols {
namespace {

// One for each address. It has no name if no line covers the address.
std::vector<profile::Symbol> SymbolsInJitMap(std::string_view map,
                                             std::span<const uint64_t> addresses) {
  std::vector<profile::Symbol> symbols(addresses.size());
  binary::ForEachJitMapLine(map, [&](const binary::JitMapLine& line) {
    auto at = std::lower_bound(addresses.begin(), addresses.end(), line.start);
    for (; at != addresses.end() && *at - line.start < line.size; ++at) {
      symbols[at - addresses.begin()] = {.name = line.name, .start = line.start, .size = line.size};
    }
  });
  return symbols;
}

void AddJitSymbols(std::span<const profile::Symbol> symbols, std::span<const uint64_t> addresses,
                   profile::ModuleNames& names) {
  for (size_t index = 0; index < symbols.size(); ++index) {
    if (symbols[index].name.empty() || names.Find(addresses[index]) != nullptr) continue;
    names.Add(addresses[index], {.symbol = symbols[index]});
  }
}

}  // namespace

void NameFromJitMap(std::string_view map, std::span<const uint64_t> addresses,
                    profile::ModuleNames& names) {
  AddJitSymbols(SymbolsInJitMap(map, addresses), addresses, names);
}

void JitNamer::Name(const JitToName& jit, std::span<const uint64_t> addresses,
                    profile::ModuleNames& names) {
  // The first name stays. A jitdump knows more than a map, and a child's own map more than the one
  // that it inherited.
  NameFromJitDumps(jit, addresses, search_, facts_, names);
  const std::optional<std::string> own = binary::ReadJitMap(jit.pid, search_, facts_);
  if (own) NameFromJitMap(*own, addresses, names);
  const std::optional<std::string> inherited =
      jit.mapper_pid != jit.pid ? binary::ReadJitMap(jit.mapper_pid, search_, facts_)
                                : std::nullopt;
  if (inherited) NameFromJitMap(*inherited, addresses, names);
  if (!own && !inherited) NameFromUnclaimedMaps(addresses, names);
}

// Each process has its code at a random place, so a map that covers most of a process's addresses
// is its own or that of a relative by fork. A name is taken if all such maps agree on it.
void JitNamer::NameFromUnclaimedMaps(std::span<const uint64_t> addresses,
                                     profile::ModuleNames& names) {
  std::call_once(has_read_unclaimed_, [this] {
    for (const std::string& path : binary::UnclaimedJitMapPaths(search_, facts_)) {
      UnclaimedMap& map = unclaimed_.emplace_back();
      map.text = binary::ReadSuppliedJitMap(path).value_or("");
      binary::ForEachJitMapLine(map.text, [&map](const binary::JitMapLine& line) {
        map.lowest = std::min(map.lowest, line.start);
        map.highest = std::max(map.highest, line.start + line.size);
      });
    }
  });
  std::vector<profile::Symbol> agreed;
  for (const UnclaimedMap& map : unclaimed_) {
    const auto first = std::lower_bound(addresses.begin(), addresses.end(), map.lowest);
    if (first == addresses.end() || *first >= map.highest) continue;
    std::vector<profile::Symbol> symbols = SymbolsInJitMap(map.text, addresses);
    const size_t unnamed = std::ranges::count(symbols, profile::Symbol());
    if (unnamed * 2 >= symbols.size()) continue;
    for (size_t index = 0; index < agreed.size(); ++index) {
      if (agreed[index] != symbols[index]) symbols[index] = {};
    }
    agreed = std::move(symbols);
  }
  AddJitSymbols(agreed, addresses, names);
}

}  // namespace unwindfs::symbols
