#include "convert/profile/code_changes.h"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace unwindfs::profile {

CodeChanges ChangesIn(const LocationTable& table, const Names& names) {
  std::vector<const ModuleNames*> names_of;
  names_of.reserve(table.modules.size());
  for (const Module& module : table.modules) {
    const auto found =
        module.kind == process::FileKind::kAnonymous ? names.find(ModuleKey(module)) : names.end();
    names_of.push_back(found != names.end() ? &found->second : nullptr);
  }
  CodeChanges changes;
  for (const Location& location : table.locations) {
    if (names_of[location.module] == nullptr) continue;
    const auto times = names_of[location.module]->TimesOf(location.offset);
    if (!times.empty() && times.back() != 0)
      changes[{location.module, location.offset}].assign(times.begin(), times.end());
  }
  return changes;
}

void KeepJitNamesThatWereHit(const LocationTable& table, Names& names) {
  std::vector<std::string> keys;
  keys.reserve(table.modules.size());
  for (const Module& module : table.modules)
    keys.push_back(module.kind == process::FileKind::kAnonymous ? ModuleKey(module) : "");
  std::map<std::string, std::set<std::pair<uint64_t, uint64_t>>> hits;  // Addresses and times.
  for (const Location& location : table.locations) {
    if (!keys[location.module].empty())
      hits[keys[location.module]].emplace(location.offset, location.since_ns);
  }
  for (const auto& [key, places] : hits) {
    const ModuleNames all = std::exchange(names[key], {});
    ModuleNames& kept = names[key];
    std::optional<uint64_t> previous;
    for (const auto& [address, since_ns] : places) {
      const bool is_first = std::exchange(previous, address) != address;
      if (const AddressNames* found = all.Find(address, since_ns))
        kept.Add(address, *found, is_first ? 0 : since_ns);
    }
  }
}

}  // namespace unwindfs::profile
