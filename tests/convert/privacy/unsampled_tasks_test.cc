// As `record -G` asks for it: perf lists every process, whichever it samples.
#include <gmock/gmock.h>

#include "convert/pipeline/resolve.h"
#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/trailer_parts.h"

namespace unwindfs {
namespace {

TEST(UnsampledTasks, CanBeDroppedWithNoOtherLoss) {
  const TempDir dir;
  const KnownBinary binary(dir / "libknown.so");
  RecordingBuilder builder;
  builder.Task(7).Comm("SECRET").Mmap("/opt/SECRET", 0x1000, 0x1000);
  binary.MapInto(builder.Task(8).Comm("app"));
  const std::string raw = builder.Sample(KnownBinary::Sample()).Build();
  const UniqueFd output = MemoryFileWith("");
  OrDie(pipeline::Resolve({.main = MemoryFileWith(raw)}, {.drops_unsampled_tasks = true},
                          output.get()));
  const std::string file = ReadFd(output.get());
  EXPECT_THAT(file + TrailerParts::Of(file).body, testing::Not(testing::HasSubstr("SECRET")));
  for (const char* format : {"folded", "explanation"}) {
    EXPECT_EQ(ExportOf(file, format), ExportOf(ProfileOf(raw), format));
  }
}

}  // namespace
}  // namespace unwindfs
