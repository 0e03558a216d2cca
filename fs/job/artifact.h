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
  std::string event;  // For a format of one event. Empty: the first that has samples.

  const exports::Format& Format() const { return exports::FormatNamed(format); }
  // The view that an export is made from.
  ArtifactSpec View() const;
  bool operator==(const ArtifactSpec&) const = default;
};

// Its name in the cache. Specs that give the same bytes have the same key, and a release that
// gives other bytes has other keys.
std::string ArtifactKey(const ArtifactSpec& spec);
// Where the notes on the spec's view are, among the recording's stored names.
std::string NotesKey(const ArtifactSpec& spec);
std::string NotesPrefix();  // How all of this release's such keys start.

}  // namespace unwindfs::job
