#include "convert/export/code_kind.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "convert/base/text.h"

namespace unwindfs::exports {
namespace {

// A library that is linked or inlined into the program is known by its sources or by its names.
constexpr auto kLibrarySources = std::to_array<std::string_view>(
    {"/usr/include/", "/usr/lib/", "/usr/local/include/", "/usr/local/go/", "/usr/share/go",
     "/include/c++/", "/rustc/", "/.cargo/registry/", "/pkg/mod/", "/vendor/", "/third_party/"});
constexpr auto kLibraryScopes = std::to_array<std::string_view>(
    {"std::", "__gnu_cxx::", "core::", "alloc::", "<std::", "<core::", "<alloc::", "runtime."});

bool IsLibraryCode(std::string_view binary, std::string_view source, std::string_view function) {
  const auto is_in_source = [source](std::string_view part) {
    return source.find(part) != std::string_view::npos;
  };
  const auto is_scope = [function](std::string_view scope) { return function.starts_with(scope); };
  return binary.ends_with(".so") || binary.find(".so.") != std::string_view::npos ||
         binary == "[vdso]" || std::ranges::any_of(kLibrarySources, is_in_source) ||
         std::ranges::any_of(kLibraryScopes, is_scope);
}

}  // namespace

CodeKind KindOfCode(const profile::Module& module, const profile::FrameLabel& label,
                    const profile::StringTable& strings) {
  switch (module.task_state) {
    case profile::TaskState::kRunning:
      return CodeKind::kRunning;
    case profile::TaskState::kBlocked:
      return CodeKind::kBlocked;
    case profile::TaskState::kPreempted:
      return CodeKind::kPreempted;
    case profile::TaskState::kNone:
      break;
  }
  if (module.in_kernel) return CodeKind::kKernel;
  if (module.kind == process::FileKind::kAnonymous) return CodeKind::kJit;
  if (label.kind == profile::FrameKind::kUnnamed) return CodeKind::kUnnamed;
  return IsLibraryCode(BaseName(module.identity.path), strings[label.file], strings[label.function])
             ? CodeKind::kLibrary
             : CodeKind::kProgram;
}

}  // namespace unwindfs::exports
