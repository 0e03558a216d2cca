#include "convert/profile/names.h"

#include <fmt/core.h>

#include <set>
#include <vector>

#include "convert/base/text.h"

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
      // A view gives two files that have no build id two paths.
      return file.build_id.empty() ? "file " + file.path : "elf " + file.build_id.Hex();
  }
}

bool HoldsInEveryView(std::string_view key) { return key == "kernel" || key.starts_with("elf "); }

bool IsNamedByARuntime(process::FileKind kind, std::string_view path) {
  return kind == process::FileKind::kAnonymous || BaseName(path).starts_with("jitted-");
}

void RemoveProgramData(const Report& report, Names& names) {
  std::set<std::string> injected;
  for (const LibraryReport& library : report.libraries) {
    if (!IsNamedByARuntime(library.kind, library.path)) continue;
    injected.insert(
        ModuleKey({.kind = library.kind, .identity = {library.path, library.build_id}}));
  }
  for (auto& [key, module] : names) {
    if (key.starts_with("jit ") || injected.contains(key)) module.RemoveProgramData();
  }
}

EncodedNames EncodeNames(const Names& names) {
  EncodedNames encoded;
  for (const auto& [key, module] : names) {
    if (module.size() + module.function_start_count() == 0 || key.starts_with("symbol ")) continue;
    encoded.emplace(key, module.Encode());
  }
  return encoded;
}

std::optional<Names> DecodeNames(const EncodedNames& encoded) {
  Names names;
  for (const auto& [key, bytes] : encoded) {
    std::optional<ModuleNames> module = ModuleNames::Decode(bytes);
    if (!module) return std::nullopt;
    names.emplace(key, *std::move(module));
  }
  return names;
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
    location.names = own.Find(location.offset, location.since_ns);
    const uint64_t start = location.names != nullptr
                               ? location.names->symbol.start
                               : own.FunctionStart(location.offset).value_or(location.offset);
    location.offset_in_symbol = location.offset - start;
  }
  table.NameKernelCallsAtFunctionEnds();
}

}  // namespace unwindfs::profile
