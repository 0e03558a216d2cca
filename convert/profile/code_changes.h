// A JIT compiler reuses memory, so what an address is called can depend on the sample's time. That
// shows only once names are found. The view is then read again, with a location for each time.
#pragma once

#include "convert/profile/locations.h"
#include "convert/profile/names.h"

namespace unwindfs::profile {

// For ReadSamples, which numbers a view's modules alike each time. Empty if no name has a time.
CodeChanges ChangesIn(const LocationTable& table, const Names& names);

// After that second reading: drops the names that no sample hit, and the times that the rest do
// not need.
void KeepJitNamesThatWereHit(const LocationTable& table, Names& names);

}  // namespace unwindfs::profile
