// Takes arbitrary bytes as a profile's trailer, and as the body of a sound one, which mutations
// would never reach through its compression and its checksum.
#include "tests/fuzz/use_profile.h"
#include "tests/support/built_profile.h"
#include "tests/support/trailer_parts.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace unwindfs;
  static const TrailerParts kSound = TrailerParts::Of(BuiltProfile(MixedRecording()).File());
  TrailerParts changed = kSound;
  changed.body = AsText({data, size});
  for (const std::string& file : {changed.File(), kSound.view + changed.body}) {
    (void)audit::AuditPerfData({.main = MemoryFileWith(file)}, {});
    UseProfile(file);
  }
  return 0;
}
