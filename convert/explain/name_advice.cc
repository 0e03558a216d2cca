
// What a user can do about the frames that have no name.
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "convert/base/text.h"
#include "convert/explain/advice.h"

namespace unwindfs::explain {
namespace {

constexpr size_t kMostNameFindings = 5;

bool WasNotAtHand(const profile::Report& report, const std::string& path) {
  return std::ranges::any_of(report.libraries, [&path](const profile::LibraryReport& library) {
    return library.path == path &&
           (library.status == BinaryStatus::kMissing || library.status == BinaryStatus::kChanged);
  });
}

// Follows "N% of frames have no name". Empty when nothing can be done.
std::string ModuleFinding(const profile::Report& report, const std::string& path,
                          const ModuleCoverage& module) {
  if (module.kind == process::FileKind::kKernel ||
      module.kind == process::FileKind::kKernelModule) {
    return fmt::format(
        "in {}: convert as root on the machine that recorded, with the recording still root's, or "
        "record with --kcore",
        module.kind == process::FileKind::kKernel ? "the kernel" : EscapedText(path));
  }
  if (module.kind != process::FileKind::kFile) return "";
  if (path.starts_with("/memfd:")) return "";  // Its chains stop too, and that has the advice.
  if (WasNotAtHand(report, path)) {
    return fmt::format("in {}: supply that binary with --symfs, --buildid-dir or --debuginfod",
                       EscapedText(path));
  }
  if (module.has_lines) {
    return fmt::format("in {}, though its debug information is at hand: give its assembly symbols",
                       EscapedText(path));
  }
  if (module.build_id.empty()) {
    return fmt::format("in {}, which is stripped: keep its symbols", EscapedText(path));
  }
  return fmt::format(
      "in {}: install its debug file (build id {}), use --debuginfod, or do not strip it",
      EscapedText(path), module.build_id.Hex());
}

}  // namespace

std::string UnnamedFramesText(const NameCoverage& coverage) {
  if (coverage.frames == 0) return "";
  return fmt::format("{} of frames have no name.\n",
                     ShareText(coverage.unnamed_frames, coverage.frames));
}

std::vector<std::string> NameAdvice(const profile::Report& report, const NameCoverage& coverage) {
  if (coverage.names_were_left_out) {
    return {
        "The profile was written with names=off: where its binaries are, add its names with "
        "`unwindfs convert FILE -o FILE --names=add`"};
  }
  std::vector<std::pair<uint64_t, std::string>> findings;
  const auto add = [&](uint64_t frames, const std::string& text) {
    if (frames > coverage.frames / 200 && !text.empty()) findings.emplace_back(frames, text);
  };
  for (const auto& [path, module] : coverage.modules) {
    add(module.unnamed_frames, ModuleFinding(report, path, module));
  }
  for (const auto& [name, seen] : coverage.runtimes) {
    add(seen.unnamed_jit_frames,
        fmt::format("in JIT code of {}: {}", name, AdviceForNames(*seen.runtime, seen.signs)));
  }
  std::ranges::sort(findings, std::greater());
  findings.resize(std::min(findings.size(), kMostNameFindings));

  std::vector<std::string> advice;
  advice.reserve(findings.size());
  for (const auto& [frames, text] : findings) {
    advice.push_back(
        fmt::format("{} of frames have no name {}", ShareText(frames, coverage.frames), text));
  }
  for (const auto& [name, seen] : coverage.runtimes) {
    if (!seen.runtime->is_interpreter || seen.samples_without_jit <= coverage.samples / 20)
      continue;
    advice.push_back(fmt::format(
        "{} of samples are in {}, and show its interpreter but not the program's functions: {}",
        ShareText(seen.samples_without_jit, coverage.samples), name, seen.runtime->for_names));
  }
  return advice;
}

}  // namespace unwindfs::explain
