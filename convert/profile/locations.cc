#include "convert/profile/locations.h"

#include <algorithm>

namespace unwindfs::profile {
namespace {

constexpr uint32_t kNoFileIndex = UINT32_MAX;

uint64_t OffsetInModule(RuntimeAddr address, const process::Mapping& mapping) {
  return mapping.file->kind == process::FileKind::kAnonymous ? Raw(address)
                                                             : Raw(mapping.OffsetOf(address));
}

}  // namespace

void Module::Cover(uint64_t offset) {
  if (offset < start_offset) {
    start = AddressOf(offset);
    start_offset = offset;
  }
  end = std::max(end, AddressOf(offset) + 1);
}

uint32_t LocationTable::ModuleOf(const process::Mapping& mapping, uint32_t pid,
                                 uint32_t mapper_pid) {
  const process::FileKind kind = mapping.file->kind;
  uint64_t instance = 0;
  if (kind == process::FileKind::kAnonymous) instance = uint64_t{pid} << 32 | mapper_pid;
  if (kind == process::FileKind::kKernelModule) instance = Raw(mapping.start) - Raw(mapping.offset);
  const std::pair key(mapping.file->index, instance);
  if (last_module_ && last_module_->first == key) return last_module_->second;
  const auto [entry, is_new] = module_ids_.try_emplace(key, modules.size());
  last_module_ = *entry;
  if (is_new) {
    modules.push_back({.kind = kind,
                       .identity = mapping.file->identity,
                       .in_kernel = kind == process::FileKind::kKernel ||
                                    kind == process::FileKind::kKernelModule ||
                                    kind == process::FileKind::kKernelSymbol,
                       .pid = pid,
                       .mapper_pid = mapper_pid,
                       .start = Raw(mapping.start),
                       .end = Raw(mapping.end),
                       .start_offset = OffsetInModule(mapping.start, mapping)});
  }
  return entry->second;
}

LocationId LocationTable::Intern(uint32_t module, uint64_t offset) {
  if (module >= location_ids_.size()) location_ids_.resize(module + 1);
  const auto [entry, is_new] = location_ids_[module].try_emplace(offset, locations.size());
  if (is_new) locations.push_back({.module = module, .offset = offset});
  return entry->second;
}

LocationId LocationTable::InternAsOf(uint32_t module, uint64_t offset, uint64_t time_ns) {
  const auto times = changes.find({module, offset});
  if (times == changes.end()) return Intern(module, offset);
  const auto later = std::ranges::upper_bound(times->second, time_ns);
  const uint64_t since_ns = later != times->second.begin() ? *std::prev(later) : 0;
  const auto [entry, is_new] =
      changed_ids_.try_emplace({module, offset, since_ns}, locations.size());
  if (is_new) locations.push_back({.module = module, .offset = offset, .since_ns = since_ns});
  return entry->second;
}

LocationId LocationTable::Intern(RuntimeAddr address, const process::Mapping& mapping, uint32_t pid,
                                 uint32_t mapper_pid, uint64_t time_ns) {
  const uint32_t index = ModuleOf(mapping, pid, mapper_pid);
  const uint64_t offset = OffsetInModule(address, mapping);
  modules[index].Cover(offset);
  return changes.empty() ? Intern(index, offset) : InternAsOf(index, offset, time_ns);
}

LocationId LocationTable::InternUnknown(RuntimeAddr address, bool in_kernel) {
  const auto [entry, is_new] = module_ids_.try_emplace({kNoFileIndex, in_kernel}, modules.size());
  if (is_new) modules.push_back({.in_kernel = in_kernel});
  return Intern(entry->second, Raw(address));
}

void LocationTable::NameKernelCallsAtFunctionEnds() {
  // Where x86 and arm64 enter the kernel's handlers.
  const auto is_exception_entry = [](const AddressNames* names) {
    return names == nullptr || names->symbol.name.starts_with("asm_") ||
           names->symbol.name.starts_with("el1");
  };
  for (LocationId id = 0; id < kernel_uses.size(); ++id) {
    const KernelUse& use = kernel_uses[id];
    Location& caller = locations[id];
    if (!use.call || use.is_leaf || caller.offset_in_symbol != 0) continue;
    const Location& call = locations[*use.call];
    if (*use.call == id || call.names == nullptr || call.module != caller.module ||
        is_exception_entry(locations[use.callee].names)) {
      continue;
    }
    caller.names = call.names;
    caller.offset_in_symbol = call.offset_in_symbol + 1;
  }
}

LocationId LocationTable::InternTaskState(TaskState state) {
  // InternUnknown has the keys 0 and 1.
  const uint64_t key = 1 + static_cast<uint64_t>(state);
  const auto [entry, is_new] = module_ids_.try_emplace({kNoFileIndex, key}, modules.size());
  if (is_new) {
    const char* name = state == TaskState::kBlocked     ? "[blocked]"
                       : state == TaskState::kPreempted ? "[preempted]"
                                                        : "[running]";
    modules.push_back({.identity = {.path = name}, .task_state = state});
  }
  return Intern(entry->second, 0);
}

}  // namespace unwindfs::profile
