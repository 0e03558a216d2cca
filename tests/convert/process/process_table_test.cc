#include "convert/process/process_table.h"

#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <random>

#include "convert/process/data_maps.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

perf::Mmap CodeAt(uint32_t pid, std::string_view path, uint64_t start, uint64_t length) {
  return {.misc = static_cast<uint16_t>(perf::CpuMode::kUser),
          .pid = pid,
          .tid = pid,
          .start = start,
          .length = length,
          .path = path};
}

perf::Mmap DataAt(uint32_t pid, std::string_view path, uint64_t start, uint64_t length) {
  perf::Mmap mmap = CodeAt(pid, path, start, length);
  mmap.misc |= perf::kMiscMmapData;
  return mmap;
}

perf::Task ForkOf(uint32_t parent, uint32_t child) {
  return {.pid = child, .ppid = parent, .tid = child, .ptid = parent, .time_ns = 1};
}

perf::Task ExitOf(uint32_t pid, uint32_t tid) {
  return {.type = perf::RecordType::kExit, .pid = pid, .tid = tid, .time_ns = 1};
}

// Process 1 maps 1000 pages of "/parent". Then so many children of its come and go.
void RunChildren(process::ProcessTable& table, uint32_t first_pid, uint32_t count) {
  for (uint64_t page = 1; page <= 1000; ++page) {
    OrDie(table.Apply(CodeAt(1, "/parent", page << 12, 0x1000)));
  }
  for (uint32_t pid = first_pid; pid < first_pid + count; ++pid) {
    OrDie(table.Apply(ForkOf(1, pid)));
    OrDie(table.Apply(ExitOf(pid, pid)));
  }
}

std::string PathAt(const process::Snapshot& space, uint64_t address) {
  const process::Mapping* mapping = space->Find(RuntimeAddr{address});
  return mapping != nullptr ? mapping->file->identity.path : "";
}

BuildId IdOf(std::string_view hex) { return BuildId::FromHex(hex).value(); }

// The model is the file offset of each byte.
TEST(AddressSpace, CodeAndDataMappingsOverlapAsTheyDoInTheKernel) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    process::ProcessTable table({});
    process::DataMaps data;
    std::array<std::optional<uint64_t>, 64> code_model;
    std::array<std::optional<uint64_t>, 64> data_model;
    for (int step = 0; step < 12; ++step) {
      const uint64_t start = random() % 48;
      const bool is_code = random() % 2 == 0;
      perf::Mmap mmap = (is_code ? CodeAt : DataAt)(1, "/file", start, random() % 16);
      mmap.pgoff = random();
      OrDie(table.Apply(mmap));
      OrDie(data.Apply(mmap));
      for (uint64_t i = 0; i < mmap.length; ++i) {
        (is_code ? code_model : data_model)[start + i] = mmap.pgoff + i;
        (is_code ? data_model : code_model)[start + i].reset();
      }
    }
    for (uint64_t address = 0; address < code_model.size(); ++address) {
      const process::Mapping* code = table.Code(1)->Find(RuntimeAddr{address});
      ASSERT_EQ(code ? std::optional(Raw(code->OffsetOf(RuntimeAddr{address}))) : std::nullopt,
                code_model[address]);
      const std::optional<perf::Mmap> piece = process::DataMaps(data).TakeIfUnshown(1, address);
      ASSERT_EQ(piece ? std::optional(piece->pgoff + address - piece->start) : std::nullopt,
                data_model[address]);
    }
  }
}

TEST(ProcessTable, ASnapshotNeverChanges) {
  process::ProcessTable table({});
  OrDie(table.Apply(CodeAt(1, "/old", 0x1000, 0x1000)));
  const process::Snapshot before = table.Code(1);
  OrDie(table.Apply(CodeAt(1, "/new", 0x1000, 0x1000)));
  EXPECT_EQ(PathAt(before, 0x1000), "/old");
  EXPECT_EQ(PathAt(table.Code(1), 0x1000), "/new");
}

TEST(ProcessTable, AChildGoesItsOwnWayAndAReusedPidStartsAfresh) {
  process::ProcessTable table({});
  OrDie(table.Apply(CodeAt(1, "/parent", 0x1000, 0x1000)));
  OrDie(table.Apply(ForkOf(1, 2)));
  OrDie(table.Apply(CodeAt(2, "/child", 0x2000, 0x1000)));
  OrDie(table.Apply(CodeAt(1, "/later", 0x3000, 0x1000)));
  EXPECT_EQ(PathAt(table.Code(2), 0x1000), "/parent");
  EXPECT_EQ(PathAt(table.Code(2), 0x3000), "");
  EXPECT_EQ(PathAt(table.Code(1), 0x2000), "");
  OrDie(table.Apply(ForkOf(1, 2)));
  EXPECT_EQ(PathAt(table.Code(2), 0x2000), "");
}

TEST(ProcessTable, AChildSharesTheMappingsThatItHasNotChanged) {
  process::ProcessTable table({});
  RunChildren(table, 2, 1);
  OrDie(table.Apply(CodeAt(2, "/child", 500 << 12, 0x1000)));
  size_t copied = 0;
  table.Code(2)->ForEach([&](const process::Mapping& mapping) {
    if (table.Code(1)->Find(mapping.start) != &mapping) ++copied;
  });
  EXPECT_EQ(table.Code(2)->size(), 1000);
  EXPECT_LT(copied, 100);
}

TEST(ProcessTable, AProcessHasItsMappingsLongAfterItsExitThoughItsTreeIsFreed) {
  process::ProcessTable table({});
  RunChildren(table, 2, 0);
  OrDie(table.Apply(ForkOf(1, 2)));
  const uint32_t serial = OrDie(table.Apply(CodeAt(2, "/own", 0x2000, 0x2000))).value().serial;
  OrDie(table.Apply(DataAt(2, "/data", 0x3000, 0x2000)));
  OrDie(table.Apply(ExitOf(2, 2)));
  const std::weak_ptr<const process::AddressSpace> tree = table.Code(2);
  RunChildren(table, 100, 200);
  OrDie(table.Apply(CodeAt(1, "/later", 0x1000, 0x1000)));
  EXPECT_TRUE(tree.expired());
  EXPECT_EQ(PathAt(table.Code(2), 0x1000), "/parent");
  EXPECT_EQ(PathAt(table.Code(2), 0x2000), "/own");
  EXPECT_EQ(table.Code(2)->Find(RuntimeAddr{0x2000})->serial, serial);
  EXPECT_EQ(table.Code(2)->size(), 998);
}

TEST(ProcessTable, AThreadGoesOnMappingLongAfterTheFirstOneHasExited) {
  process::ProcessTable table({});
  RunChildren(table, 100, 200);
  for (int time = 0; time < 3000; ++time) OrDie(table.Apply(CodeAt(100, "/own", 0x2000, 0x1000)));
  OrDie(table.Apply(ExitOf(100, 100)));
  RunChildren(table, 1000, 200);
  EXPECT_EQ(PathAt(table.Code(100), 0x1000), "/parent");
  EXPECT_EQ(PathAt(table.Code(100), 0x2000), "/own");
}

TEST(ProcessTable, JitCodeStaysWhileItIsWritable) {
  process::ProcessTable table({});
  OrDie(table.Apply(CodeAt(1, "//anon", 0x1000, 0x2000)));
  OrDie(table.Apply(DataAt(1, "//anon", 0x1000, 0x1000)));
  OrDie(table.Apply(DataAt(1, "/data", 0x2000, 0x1000)));
  EXPECT_EQ(PathAt(table.Code(1), 0x1000), "//anon");
  EXPECT_EQ(PathAt(table.Code(1), 0x2000), "");
}

TEST(ProcessTable, ABuildIdInAPipeReachesMappingsThatCameBeforeIt) {
  process::ProcessTable table({});
  OrDie(table.Apply(CodeAt(1, "/app", 0x1000, 0x1000)));
  OrDie(table.Apply(perf::BuildIdEntry{.id = IdOf("aa"), .path = "/app"}));
  EXPECT_EQ(table.Code(1)->Last()->file->identity.build_id, IdOf("aa"));
}

TEST(ProcessTable, APathThatIsListedWithTwoBuildIdsGetsNeither) {
  process::ProcessTable table(perf::Metadata{
      .build_ids = {{.id = IdOf("aa"), .path = "/app"}, {.id = IdOf("bb"), .path = "/app"}}});
  OrDie(table.Apply(CodeAt(1, "/app", 0x1000, 0x1000)));
  EXPECT_TRUE(table.Code(1)->Last()->file->identity.build_id.empty());
}

TEST(DataMaps, AMappingIsShownOnceAndOutlastsItsLastKnownThread) {
  process::DataMaps data;
  OrDie(data.Apply(DataAt(1, "/a", 0x1000, 0x1000)));
  OrDie(data.Apply(DataAt(1, "/b", 0x2000, 0x1000)));
  OrDie(data.Apply(DataAt(1, "/c", 0x3000, 0x1000)));
  EXPECT_EQ(data.TakeIfUnshown(1, 0x1800).value().path, "/a");
  EXPECT_FALSE(data.TakeIfUnshown(1, 0x1000));
  OrDie(data.Apply(perf::Task{.pid = 1, .ppid = 1, .tid = 2, .time_ns = 1}));
  OrDie(data.Apply(perf::Task{.type = perf::RecordType::kExit, .pid = 1, .tid = 1}));
  EXPECT_TRUE(data.TakeIfUnshown(1, 0x2000));
  OrDie(data.Apply(perf::Task{.type = perf::RecordType::kExit, .pid = 1, .tid = 2}));
  EXPECT_TRUE(data.TakeIfUnshown(1, 0x3000));
}

TEST(DataMaps, OnlyAProcessThatIsSilentAfterItsExitIsForgotten) {
  process::DataMaps data;
  OrDie(data.Apply(DataAt(1, "/a", 0x1000, 0x1000)));
  OrDie(data.Apply(DataAt(1, "/b", 0x2000, 0x1000)));
  for (uint32_t pid = 2; pid < 2000; ++pid) {
    OrDie(data.Apply(ForkOf(1, pid)));
    OrDie(data.Apply(ExitOf(pid, pid)));
    if (pid != 1000) continue;
    EXPECT_TRUE(data.TakeIfUnshown(2, 0x1000));
    OrDie(data.Apply(DataAt(3, "/c", 0x3000, 0x1000)));
    OrDie(data.Apply(ForkOf(1, 4)));
  }
  for (const uint32_t pid : {2U, 3U, 4U}) EXPECT_TRUE(data.TakeIfUnshown(pid, 0x2000)) << pid;
  EXPECT_FALSE(data.TakeIfUnshown(5, 0x2000));
}

}  // namespace
}  // namespace unwindfs
