// An audit's result, for people and for programs.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "convert/audit/audit.h"

namespace unwindfs::audit {
namespace {

const char* AuditedPolicyName(sanitize::Policy policy) {
  return policy == sanitize::Policy::kAnonymous ? "anonymous" : "standard";
}

std::string WrappedEnvironmentNames(const std::vector<std::string>& names) {
  constexpr size_t kWidth = 98;
  std::string text;
  size_t column = kWidth;
  for (const std::string& name : names) {
    if (column + 1 + name.size() > kWidth) {
      text += "\n ";
      column = 1;
    }
    text += " " + name;
    column += 1 + name.size();
  }
  return text;
}

}  // namespace

bool AuditReport::Passes() const {
  return std::none_of(findings.begin(), findings.end(),
                      [](const AuditFinding& finding) { return finding.forbidden; });
}

std::string AuditTable(const AuditReport& report) {
  constexpr std::string_view kRow = "{:<17} {:>11} {:<9}  {:<9}  {}\n";
  std::string text = fmt::format(kRow, "REVEALS", "COUNT", "", "VERDICT", "WHAT");
  for (const AuditFinding& finding : report.findings) {
    text += fmt::format(kRow, finding.kind, finding.count, finding.unit,
                        finding.forbidden ? "FORBIDDEN" : "allowed", finding.meaning);
  }
  if (!report.environment_names.empty()) {
    text += fmt::format("\nEnvironment variables in the stacks (values not shown):{}\n",
                        WrappedEnvironmentNames(report.environment_names));
  }
  const char* policy = AuditedPolicyName(report.policy);
  if (report.Passes()) {
    return text + fmt::format("\nSamples: {}. Meets the {} policy.\n", report.samples, policy);
  }
  return text + fmt::format(
                    "\nSamples: {}. Does not meet the {} policy. To make a copy that does:\n"
                    "  unwindfs convert {}{}\n",
                    report.samples, policy,
                    report.is_pack ? "RECORDING_OR_VIEW -o OUTPUT --format=pack" : "FILE -o OUTPUT",
                    report.policy == sanitize::Policy::kAnonymous ? " --policy=anonymous" : "");
}

std::string AuditJson(const AuditReport& report) {
  nlohmann::ordered_json findings = nlohmann::ordered_json::object();
  for (const AuditFinding& finding : report.findings) {
    findings[finding.kind] = {
        {"count", finding.count}, {"unit", finding.unit}, {"forbidden", finding.forbidden}};
  }
  const nlohmann::ordered_json json = {{"policy", AuditedPolicyName(report.policy)},
                                       {"passes", report.Passes()},
                                       {"samples", report.samples},
                                       {"findings", findings},
                                       {"environment", report.environment_names}};
  return json.dump(2) + "\n";
}

}  // namespace unwindfs::audit
