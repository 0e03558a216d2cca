// Takes arbitrary bytes as a profile's trailer if they start as one does. Otherwise they are the
// body of a sound one, which mutations would never reach through its compression and its checksum.
#include "tests/fuzz/use_profile.h"
#include "tests/support/built_profile.h"
#include "tests/support/trailer_parts.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace unwindfs;
  static const TrailerParts kSound = TrailerParts::Of(BuiltProfile(MixedRecording()).File());
  TrailerParts changed = kSound;
  changed.body = AsText({data, size});
  const std::string file =
      changed.body.starts_with('u') ? kSound.view + changed.body : changed.File();
  (void)audit::AuditPerfData({.main = MemoryFileWith(file)}, {});
  UseProfile(file);
  return 0;
}
