#include "convert/explain/advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "convert/arch/machine.h"
#include "convert/base/text.h"
#include "convert/perfdata/anchors.h"

namespace unwindfs::explain {
namespace {

struct Finding {
  uint64_t stacks = 0;
  std::string text;  // Follows "N% of stacks".
  bool always_matters = false;
};

constexpr size_t kMostFindings = 5;

std::string StackCopyFinding(uint32_t bytes, bool has_anchors) {
  if (bytes == 0) {
    return "have a copy that ends at a page of the stack which was never touched or is swapped "
           "out, as under a large local array, so a larger copy would not help: build with "
           "-fstack-clash-protection, which touches each page, or with -fno-omit-frame-pointer and "
           "record with --call-graph fp";
  }
  const std::string size =
      bytes % 1024 == 0 ? fmt::format("{} KiB", bytes / 1024) : fmt::format("{}-byte", bytes);
  if (bytes >= perf::kLargestStackCopy) {
    return fmt::format(
        "outgrew the {} copy, which is the largest: build with -fno-omit-frame-pointer and record "
        "with --call-graph fp",
        size);
  }
  const std::string_view otherwise =
      has_anchors
          ? "for longer, so that more anchors vouch for their callers; if they are over 64 KiB, "
            "which no anchor holds either, build with -fno-omit-frame-pointer and record with "
            "--call-graph fp"
          : "with `unwindfs record`, whose anchors let stitching take most such stacks to a root";
  return fmt::format("outgrew the {} copy: record with --call-graph dwarf,{}, or {}", size,
                     std::clamp(bytes * 4, 8192U, perf::kLargestStackCopy), otherwise);
}

std::string_view BuildIdAdvice(const NameCoverage& coverage) {
  return coverage.has_build_ids_in_mappings ? "link it with --build-id"
                                            : "record with --buildid-mmap";
}

std::string NoBinaryFinding(const profile::LibraryReport& library, const NameCoverage& coverage) {
  const std::string path = EscapedText(library.path);
  if (library.path.starts_with("/memfd:")) {
    return fmt::format(
        "stop in {}, which was only ever in its process's memory: convert while that still runs, "
        "as `unwindfs record` does",
        path);
  }
  if (library.kind == process::FileKind::kVdso) {
    return "stop in a vdso of which there is no copy: record without -N and -z, and keep the "
           "recorder's ~/.debug or pass it as --buildid-dir";
  }
  if (library.status == BinaryStatus::kVerified || library.status == BinaryStatus::kUnverified) {
    return fmt::format("stop in {}, whose binary is at hand only for another architecture", path);
  }
  const char* state = library.status == BinaryStatus::kChanged
                          ? "which may have changed since it was recorded"
                          : "which is missing or unreadable";
  if (library.build_id.empty() && library.status == BinaryStatus::kChanged) {
    return fmt::format(
        "stop in {}, {}: supply the original with --symfs (--symfs / if it has only been renamed, "
        "linked or had its mode changed), and next time {}",
        path, state, BuildIdAdvice(coverage));
  }
  if (library.build_id.empty()) {
    return fmt::format("stop in {}, {}: supply the original with --symfs, and next time {}", path,
                       state, BuildIdAdvice(coverage));
  }
  return fmt::format(
      "stop in {}, {}: supply build id {} with --buildid-dir, --symfs or --debuginfod", path, state,
      library.build_id.Hex());
}

std::string JitFinding(const NameCoverage& coverage) {
  std::string text;
  for (const auto& [name, seen] : coverage.runtimes) {
    if (seen.cut_in_jit == 0) continue;
    text += fmt::format("{}for {}, {}", text.empty() ? "" : "; ", name,
                        AdviceForCallers(*seen.runtime, seen.signs));
  }
  return "stop in JIT code that keeps no frame pointer: " +
         (text.empty() ? std::string(UnknownRuntime().for_callers) : text);
}

// A debug file would have given the library's frames their lines, or at least their names.
bool LacksDebugFile(const profile::LibraryReport& library, const NameCoverage& coverage) {
  const auto module = coverage.modules.find(library.path);
  return module != coverage.modules.end() && module->second.unnamed_frames > 0 &&
         !module->second.has_lines;
}

std::string NoUnwindInfoFinding(const profile::LibraryReport& library,
                                const NameCoverage& coverage) {
  if (library.kind != process::FileKind::kFile) {
    return fmt::format("stop in {}, code of the kernel's that has no unwind information",
                       EscapedText(library.path));
  }
  return fmt::format(
      "stop in code of {} that has no unwind information: {}build it with "
      "-fasynchronous-unwind-tables, and give its assembly .cfi directives",
      EscapedText(library.path),
      LacksDebugFile(library, coverage) ? "install its debug file, or " : "");
}

// "x86-64, i386 and aarch64"
std::string MachineNames() {
  std::string names;
  for (const arch::Machine* machine : arch::Machines()) {
    if (!names.empty()) names += machine == arch::Machines().back() ? " and " : ", ";
    names += machine->name;
  }
  return names;
}

std::vector<Finding> Findings(const profile::Report& report, const NameCoverage& coverage) {
  std::vector<Finding> findings = {
      {report.stops[Stop::kUnsupportedArch],
       fmt::format("keep only their leaf: of the tasks of a recording from {}, only {} ones "
                   "can be unwound; record with --call-graph fp",
                   report.arch.empty() ? "this machine" : EscapedText(report.arch),
                   MachineNames())},
      {report.stops[Stop::kLeftCode],
       "lead outside all mapped code, and are cut there: if perf lost records, record with a "
       "larger -m"},
      {report.stops[Stop::kRecordFull],
       "have more frames than a record holds, and lose the outermost"},
  };
  for (const auto& [bytes, stacks] : report.outgrown_by_copy_bytes) {
    findings.push_back({stacks, StackCopyFinding(bytes, report.anchors > 0)});
  }
  Finding in_jit{.text = JitFinding(coverage)};
  for (const profile::LibraryReport& library : report.libraries) {
    findings.push_back({library.stops[Stop::kNoBinary], NoBinaryFinding(library, coverage), true});
    const bool is_not_elf =
        library.kind == process::FileKind::kFile && library.status == BinaryStatus::kNotNeeded;
    if (library.kind == process::FileKind::kAnonymous || is_not_elf) {
      in_jit.stacks += library.stops[Stop::kNoUnwindInfo] + library.stops[Stop::kBadUnwindInfo];
      continue;
    }
    findings.push_back(
        {library.stops[Stop::kNoUnwindInfo], NoUnwindInfoFinding(library, coverage)});
    findings.push_back(
        {library.stops[Stop::kBadUnwindInfo],
         fmt::format(
             "stop in {}, whose unwind information leads outside the copied stack: it may switch "
             "stacks, as Go's runtime and some signal handlers do, or have wrong .cfi directives",
             EscapedText(library.path))});
  }
  findings.push_back(std::move(in_jit));
  // Nearly every program has a few stacks that stop in its start-up code, and nothing is to be
  // done.
  const uint64_t too_few = StackCount(report) / 1000;
  std::erase_if(findings, [too_few](const Finding& finding) {
    return finding.stacks <= (finding.always_matters ? 0 : too_few);
  });
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.stacks > b.stacks; });
  // The first two are always given.
  size_t given = std::min<size_t>(findings.size(), 2);
  while (given < std::min(findings.size(), kMostFindings) &&
         Matters(findings[given].stacks, report)) {
    ++given;
  }
  if (findings.size() <= given + 1) return findings;
  Finding rest{.text = fmt::format("stop for {} lesser causes, which `explain --json` counts",
                                   findings.size() - given)};
  for (size_t index = given; index < findings.size(); ++index)
    rest.stacks += findings[index].stacks;
  findings.resize(given);
  findings.push_back(std::move(rest));
  return findings;
}

}  // namespace

uint64_t StackCount(const profile::Report& report) {
  uint64_t count = 0;
  for (const uint64_t stops : report.stops.counts) count += stops;
  return count - report.stops[Stop::kNoUserStack];
}

bool Matters(uint64_t stacks, const profile::Report& report) {
  return stacks * 100 >= StackCount(report);
}

std::string ShareText(uint64_t count, uint64_t total) {
  if (count == 0) return "0%";
  if (count >= total) return "100%";
  const double percent = 100.0 * static_cast<double>(count) / static_cast<double>(total);
  if (percent < 0.1) return "<0.1%";
  if (percent >= 10 && percent < 99) return fmt::format("{:.0f}%", percent);
  return fmt::format("{:.1f}%", std::min(percent, 99.9));
}

bool IsMissed(const profile::LibraryReport& library) {
  return library.stops[Stop::kNoBinary] > 0 &&
         (library.status == BinaryStatus::kMissing || library.status == BinaryStatus::kChanged);
}

std::vector<std::string> Advice(const profile::Report& report, const NameCoverage& coverage) {
  std::vector<std::string> advice;
  const uint64_t total = StackCount(report);
  for (const Finding& finding : Findings(report, coverage)) {
    advice.push_back(
        fmt::format("{} of stacks {}", ShareText(finding.stacks, total), finding.text));
  }
  for (std::string& line : StitchingAdvice(report)) advice.push_back(std::move(line));
  const std::span libraries(report.libraries);
  constexpr auto kStatus = &profile::LibraryReport::status;
  if (const auto count = std::ranges::count(libraries, BinaryStatus::kUnverified, kStatus)) {
    advice.push_back(fmt::format(
        "{} is unverified{}: the recording has no build id to check it against, and it came from "
        "symfs or has been hard-linked since; {}",
        EscapedText(std::ranges::find(libraries, BinaryStatus::kUnverified, kStatus)->path),
        count > 1 ? fmt::format(", like {} more", count - 1) : "", BuildIdAdvice(coverage)));
  }
  if (std::any_of(report.libraries.begin(), report.libraries.end(), IsMissed)) {
    advice.emplace_back(
        "A cached recording keeps its short chains: once the binaries are at hand, run `unwindfs "
        "cache forget` on it");
  }
  if (report.salvaged) {
    advice.emplace_back("perf did not finish this recording, so it has no table of build ids");
  }
  for (std::string& line : NameAdvice(report, coverage)) advice.push_back(std::move(line));
  return advice;
}

}  // namespace unwindfs::explain
