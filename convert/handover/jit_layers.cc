#include "convert/handover/jit_layers.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <tuple>

#include "convert/perfdata/sideband.h"

namespace unwindfs::handover {
namespace {

using profile::LocationId;

// A location without a name counts as a function of its own, so that no other covers it.
struct JitFunction {
  uint64_t start = 0;
  uint64_t end = 0;
  std::string_view name;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 sees a 0 in the generated comparison.
  auto operator<=>(const JitFunction&) const = default;
};

JitFunction FunctionAt(const profile::Location& location) {
  if (location.names == nullptr) return {location.offset, location.offset + 1};
  const profile::Symbol& symbol = location.names->symbol;
  return {symbol.start, std::max(symbol.start + symbol.size, location.offset + 1), symbol.name};
}

// Puts each function in the first layer that has room for it, as a new module. Gives the first's.
uint32_t LayOut(uint32_t pid, const std::map<JitFunction, std::vector<LocationId>>& functions,
                std::vector<uint32_t>& module_of, std::vector<profile::Module>& modules) {
  const auto first = static_cast<uint32_t>(modules.size());
  std::multimap<uint64_t, uint32_t> busy_until;
  std::set<uint32_t> free;
  for (const auto& [function, locations] : functions) {
    while (!busy_until.empty() && busy_until.begin()->first <= function.start) {
      free.insert(busy_until.extract(busy_until.begin()).mapped());
    }
    if (free.empty()) {
      const size_t layer = modules.size() - first;
      const std::string suffix = layer == 0 ? "" : fmt::format(".{}", layer);
      free.insert(modules.size());
      modules.push_back({.kind = process::FileKind::kFile,
                         .identity = {.path = fmt::format("/[jit]/jit-{}{}", pid, suffix),
                                      .build_id = MadeUpBuildId(modules.size())}});
    }
    const uint32_t module = free.extract(free.begin()).value();
    busy_until.emplace(function.end, module);
    for (const LocationId id : locations) module_of[id] = module;
  }
  return first;
}

}  // namespace

BuildId MadeUpBuildId(size_t module) {
  return BuildId(AsBytes(fmt::format("unwindfs{:012}", module)));
}

Result<JitLayers> LayJitCodeIntoFiles(profile::Profile& profile) {
  profile::LocationTable& table = profile.table;
  std::map<uint32_t, std::map<JitFunction, std::vector<LocationId>>> functions_of;
  std::vector<uint32_t> module_of;
  for (LocationId id = 0; id < table.locations.size(); ++id) {
    const profile::Location& location = table.locations[id];
    const profile::Module& module = table.modules[module_of.emplace_back(location.module)];
    if (module.kind != process::FileKind::kAnonymous) continue;
    functions_of[module.mapper_pid][FunctionAt(location)].push_back(id);
  }

  JitLayers layers;
  std::vector<profile::Module> modules = table.modules;
  absl::flat_hash_set<uint64_t> contested;  // Addresses that some layer but a first one is hit at.
  for (const auto& [pid, functions] : functions_of) {
    const uint32_t first = LayOut(pid, functions, module_of, modules);
    layers.first_of[pid] = modules[first].identity;
    for (const auto& [function, locations] : functions) {
      for (const LocationId id : locations) {
        if (module_of[id] == first) continue;
        contested.insert({table.locations[id].offset - 1, table.locations[id].offset,
                          table.locations[id].offset + 1});
      }
    }
  }

  // By pid and address, the module that is known to be mapped there.
  absl::flat_hash_map<uint32_t, absl::flat_hash_map<uint64_t, uint32_t>> mapped;
  const auto on_sample = [&](const profile::LocatedSample& located) -> Result<> {
    for (const LocationId id : located.frames) {
      const uint64_t address = table.locations[id].offset;
      if (module_of[id] < table.modules.size() || !contested.contains(address)) continue;
      auto& known = mapped[located.sample.pid];
      if (std::exchange(known[address], module_of[id]) == module_of[id]) continue;
      known.erase(address - 1);
      known.erase(address + 1);
      layers.overlays.push_back({located.sample.ordinal, address, modules[module_of[id]].identity});
    }
    return {};
  };
  const auto on_record = [&mapped](const perf::Record& record, const perf::Attr& attr,
                                   const profile::CommLookup& /*comm_of*/) -> Result<> {
    const perf::Sideband sideband = TRY(perf::ParseSideband(record, attr));
    if (const auto* mmap = std::get_if<perf::Mmap>(&sideband)) mapped.erase(mmap->pid);
    if (const auto* task = std::get_if<perf::Task>(&sideband)) mapped.erase(task->pid);
    return {};
  };
  if (!contested.empty()) {
    TRY(profile::WalkSamples(profile.view.get(), profile.metadata, table, on_sample, on_record));
  }

  table.modules = std::move(modules);
  for (LocationId id = 0; id < module_of.size(); ++id) table.locations[id].module = module_of[id];
  return layers;
}

}  // namespace unwindfs::handover
