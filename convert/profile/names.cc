#include "convert/profile/names.h"

#include <fmt/core.h>

#include <vector>

namespace unwindfs::profile {

std::string ModuleKey(const Module& module) {
  const process::FileIdentity& file = module.identity;
  switch (module.kind) {
    case process::FileKind::kAnonymous:
      return fmt::format("jit {} {}", module.pid, module.mapper_pid);
    case process::FileKind::kKernel:
      return "kernel";
    case process::FileKind::kKernelModule:
      return fmt::format("module {:x} {}", module.AddressOf(0), file.path);
    case process::FileKind::kKernelSymbol:
      return "symbol " + file.path;
    default:
      return fmt::format("file {} {}:{} {} {} {}", file.build_id.Hex(), file.major, file.minor,
                         file.inode, file.generation, file.path);
  }
}

void AttachNames(Names& names, LocationTable& table) {
  std::vector<ModuleNames*> names_of;
  names_of.reserve(table.modules.size());
  for (const Module& module : table.modules) names_of.push_back(&names[ModuleKey(module)]);
  for (Location& location : table.locations) {
    const Module& module = table.modules[location.module];
    ModuleNames& own = *names_of[location.module];
    if (module.kind == process::FileKind::kKernelSymbol) {
      own.Add(location.offset, {.symbol = {module.identity.path, 0, module.end - module.start}});
    }
    location.names = own.Find(location.offset);
    const uint64_t start = location.names != nullptr
                               ? location.names->symbol.start
                               : own.FunctionStart(location.offset).value_or(location.offset);
    location.offset_in_symbol = location.offset - start;
  }
}

}  // namespace unwindfs::profile
