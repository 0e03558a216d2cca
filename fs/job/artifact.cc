#include "fs/job/artifact.h"

#include <array>
#include <set>
#include <string_view>

namespace unwindfs::job {
namespace {

// Raise this when any artifact's bytes change between releases, as the version does at each one.
// Files and failures under other keys are never served; callchains and names are kept.
constexpr std::string_view kViewFormat = UNWINDFS_VERSION "-1";

}  // namespace

ArtifactSpec ArtifactSpec::View() const {
  ArtifactSpec spec{.view = view};
  if (format == exports::kNames) spec.view.callchains = sanitize::CallchainFilter::kAll;
  return spec;
}

std::string ArtifactKey(const ArtifactSpec& spec) {
  constexpr std::array<std::string_view, 3> kFilters = {" all", " user", " kernel"};
  constexpr std::array<std::string_view, 3> kStitchModes = {"", " stitch=on", " stitch=off"};
  std::string key(kViewFormat);
  key += ' ';
  key += spec.format;
  if (spec.format == exports::kNames) return key;

  key += spec.view.policy == sanitize::Policy::kStandard ? " standard" : " anonymous";
  key += kFilters[static_cast<size_t>(spec.view.callchains)];
  key += kStitchModes[static_cast<size_t>(spec.view.stitch)];
  // Each name follows its length, so that no name can pass for two.
  const auto add = [&key](const char* label, const std::string& name) {
    key += label + std::to_string(name.size()) + ":" + name;
  };
  if (spec.view.policy == sanitize::Policy::kStandard) {
    const std::vector<std::string>& kept = spec.view.keep_payload;
    for (const std::string& name : std::set(kept.begin(), kept.end())) add(" keep=", name);
  }
  if (spec.Format().has_one_event && !spec.event.empty()) add(" event=", spec.event);
  return key;
}

std::string NotesKey(const ArtifactSpec& spec) { return "notes " + ArtifactKey(spec.View()); }

std::string NotesPrefix() { return "notes " + std::string(kViewFormat) + " "; }

}  // namespace unwindfs::job
