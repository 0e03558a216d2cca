// The files with which perf shows all of a profile's names and no others:
//
//   perf.data   the view, in which every mapping that was hit has a build id, a made-up one if need
//   be symbols/    for --buildid-dir: the binary of each id if it is at hand, and otherwise a
//   stand-in
//
// perf takes no file whose id differs, so whatever lies at a binary's path now does no harm.
#pragma once

#include <map>
#include <string>

#include <vector>
#include "convert/base/fields.h"
#include "convert/base/result.h"
#include "convert/binary/search.h"
#include "convert/profile/profile.h"

namespace unwindfs::handover {

inline constexpr std::string_view kViewForPerf = "perf.data";

// Files of this machine, by their paths in the tree. A packed tree has no link that leads out of
// it.
using OutsideLinks = std::map<std::string, std::string>;

struct HandedOver {
  OutsideLinks links;
  std::vector<std::string> absent;  // The paths of the binaries whose code perf will not have.
};
UNWINDFS_FIELDS(HandedOver, links, absent)

// Writes them as a packed tree, less the links. The profile is used up.
Result<HandedOver> WriteFilesForPerf(profile::Profile profile, const binary::BinarySearch& search,
                                     int output_fd);

}  // namespace unwindfs::handover
