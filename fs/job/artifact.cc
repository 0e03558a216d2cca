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

std::string ArtifactKey(const ArtifactSpec& spec) {
  constexpr std::array<std::string_view, 3> kFilters = {" all", " user", " kernel"};
  constexpr std::array<std::string_view, 3> kStitchModes = {"", " stitch=on", " stitch=off"};
  constexpr std::array<std::string_view, 3> kNamesModes = {"", " names=off", " names=add"};
  std::string key(kViewFormat);
  key += ' ';
  key += spec.format;

  key += spec.view.policy == sanitize::Policy::kStandard ? " standard" : " anonymous";
  key += kFilters[static_cast<size_t>(spec.view.callchains)];
  key += kStitchModes[static_cast<size_t>(spec.view.stitch)];
  key += kNamesModes[static_cast<size_t>(spec.view.names)];
  // Each name follows its length, so that no name can pass for two.
  if (spec.view.policy == sanitize::Policy::kStandard) {
    const std::vector<std::string>& kept = spec.view.keep_payload;
    for (const std::string& name : std::set(kept.begin(), kept.end())) {
      key += fmt::format(" keep={}:{}", name.size(), name);
    }
  }
  return key;
}

}  // namespace unwindfs::job
