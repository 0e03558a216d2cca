#include <gmock/gmock.h>

#include "convert/audit/audit.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

// Where the header has the offsets of its sections.
constexpr size_t kAttrsOffsetAt = 24;
constexpr size_t kDataOffsetAt = 40;

uint64_t WordOf(const std::string& bytes, size_t at) { return Load<uint64_t>(&AsBytes(bytes)[at]); }

void SetWordOf(std::string& bytes, size_t at, uint64_t value) {
  bytes.replace(at, 8, Pack().U64(value).str());
}

size_t IdsOffsetAt(const std::string& raw, size_t event) {
  return WordOf(raw, kAttrsOffsetAt) + (event + 1) * (ContainerSpec().attr_size + 16) - 16;
}

TEST(DamagedIds, CannotBringRecordsIntoAView) {
  std::string raw = RecordingBuilder().Sample({.stack = {0x5ec7e7}}).Build();
  SetWordOf(raw, IdsOffsetAt(raw, 0), WordOf(raw, kDataOffsetAt) + 8);
  EXPECT_THAT(RefusalOf(raw), testing::HasSubstr("overlaps the records"));
}

TEST(DamagedIds, ZeroMeansTheFirstEventToTheAuditToo) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kPlainLayout | perf::kSampleCpu})
      .Event({.sample_type = kPlainLayout});
  std::string raw = builder.On(0).Comm("app").Build();
  SetWordOf(raw, WordOf(raw, IdsOffsetAt(raw, 1)), 0);
  SetWordOf(raw, WordOf(raw, kDataOffsetAt) + builder.RecordBytes().size() - 8, 0);
  const perf::RecordingFiles view{.name = "view", .main = MemoryFileWith(ConvertOrDie(raw).bytes)};
  EXPECT_TRUE(OrDie(audit::AuditPerfData(view, {})).Passes());
}

}  // namespace
}  // namespace unwindfs
