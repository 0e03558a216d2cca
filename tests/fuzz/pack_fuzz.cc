// Reads arbitrary bytes as a pack, and exports and audits what it can. Nothing may crash.
#include "convert/audit/audit.h"
#include "convert/profile/pack_reader.h"
#include "tests/fuzz/use_profile.h"
#include "tests/support/files.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace unwindfs;
  const perf::RecordingFiles input{.name = "input", .main = MemoryFileWith(AsText({data, size}))};
  if (!profile::ReadPack(input.main.get(), {.view_bytes = 1 << 20, .other_bytes = 1 << 20})
           .value_or(std::nullopt)) {
    return 0;
  }
  (void)audit::Audit(input, {});
  UseProfile(AsText({data, size}));
  return 0;
}
