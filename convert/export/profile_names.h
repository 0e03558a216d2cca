// Gives a profile's locations their names. This is the one place where the exports go back from a
// view's pids, addresses and paths to those that were recorded.
#pragma once

#include "convert/export/export.h"
#include "convert/profile/profile.h"

namespace unwindfs::exports {

void NameLocations(const ExportInput& input, symbols::StoredNames& stored,
                   profile::Profile& profile);

}  // namespace unwindfs::exports
