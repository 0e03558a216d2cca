// The report as JSON. Its keys are a promise: docs/unwinding.md lists them.
#include <array>
#include <nlohmann/json.hpp>

#include "convert/explain/advice.h"
#include "convert/explain/explain.h"

namespace unwindfs::explain {
namespace {

using ReportNode = nlohmann::ordered_json;

constexpr int kReportVersion = 1;

std::string_view BinaryStatusName(BinaryStatus status) {
  constexpr std::array<std::string_view, 5> kNames = {"not_needed", "verified", "unverified",
                                                      "missing", "changed"};
  return kNames.at(static_cast<size_t>(status));
}

ReportNode StopsNode(const StopCounts& stops, bool with_zeros) {
  ReportNode node = ReportNode::object();
  for (size_t index = 0; index < kStopCount; ++index) {
    const auto stop = static_cast<Stop>(index);
    if (with_zeros || stops[stop] > 0) node[std::string(StopName(stop))] = stops[stop];
  }
  return node;
}

ReportNode LibraryNode(const profile::LibraryReport& library) {
  return {
      {"path", library.path},
      {"build_id", library.build_id.empty() ? ReportNode() : ReportNode(library.build_id.Hex())},
      {"status", BinaryStatusName(library.status)},
      {"stops", StopsNode(library.stops, false)}};
}

ReportNode StitchedNode(const profile::StitchReport& stitched) {
  const std::optional<double>& error = stitched.estimated_error;
  return {{"samples", stitched.samples},
          {"frames", stitched.frames},
          {"estimated_error", error ? ReportNode(*error) : ReportNode()}};
}

// Paths are bytes, and need not be UTF-8.
std::string DumpReport(const ReportNode& node) {
  return node.dump(2, ' ', false, ReportNode::error_handler_t::replace) + "\n";
}

}  // namespace

std::string ReportJson(const profile::Report& report, const NameCoverage& coverage) {
  const uint64_t stacks = StackCount(report);
  ReportNode root_share;
  if (stacks > 0) {
    root_share =
        static_cast<double>(report.stops[Stop::kReachedRoot]) / static_cast<double>(stacks);
  }
  ReportNode libraries = ReportNode::array();
  for (const profile::LibraryReport& library : report.libraries)
    libraries.push_back(LibraryNode(library));
  return DumpReport(
      {{"version", kReportVersion},
       {"policy", report.policy == sanitize::Policy::kAnonymous ? "anonymous" : "standard"},
       {"arch", report.arch},
       {"samples", report.samples},
       {"lost_samples", report.lost_samples},
       {"lost_records", report.lost_records},
       {"stacks", stacks},
       {"root_share", root_share},
       {"stops", StopsNode(report.stops, true)},
       {"frames", report.frames},
       {"jit_frames", report.jit_frames},
       {"analysed_frames", report.analysed_frames},
       {"inferred_jit_steps", report.inferred_jit_steps},
       {"stitched", StitchedNode(report.stitched)},
       {"stack_copy_bytes", report.stack_copy_bytes},
       {"advice", Advice(report, coverage)},
       {"libraries", libraries},
       {"removed", report.removed},
       {"salvaged", report.salvaged},
       {"late_records", report.late_records},
       {"recording_bytes", report.recording_bytes},
       {"view_bytes", report.view_bytes}});
}

std::string FailureJson(std::string_view error) {
  return DumpReport({{"version", kReportVersion},
                     {"error", error},
                     {"samples", 0},
                     {"stops", ReportNode::object()}});
}

}  // namespace unwindfs::explain
