// One thing that can be made from a recording. It is one file; a directory is packed into one (see
// packed_tree.h).
#pragma once

#include <string>
#include <string_view>

#include "convert/export/formats.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::job {

struct ArtifactSpec {
  std::string_view format = exports::kView;
  sanitize::ViewOptions view;

  const exports::Format& Format() const { return exports::FormatNamed(format); }
  bool operator==(const ArtifactSpec&) const = default;
};

// Its name in the cache. Specs that give the same bytes have the same key, and a release that
// gives other bytes has other keys.
std::string ArtifactKey(const ArtifactSpec& spec);
}  // namespace unwindfs::job
