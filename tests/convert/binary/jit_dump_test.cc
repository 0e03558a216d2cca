#include "convert/binary/jit_dump.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/jit_dump_builder.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

// "name@time file:line" for all the code that held the address.
std::vector<std::string> JitCodeAt(const std::string& log, uint64_t address) {
  const std::optional<binary::JitDump> dump = binary::JitDump::Parse(AsBytes(log));
  if (!dump) return {"no dump"};
  std::vector<std::string> found;
  for (const binary::JitDump::Code* code : dump->CodeAt(address)) {
    std::string& text =
        found.emplace_back(std::string(code->name) + "@" + std::to_string(code->time_ns));
    if (const auto line = dump->LineAt(*code, address))
      text.append(" ").append(line->file).append(":").append(std::to_string(line->line));
  }
  return found;
}

TEST(JitDump, GivesAllTheCodeThatHeldAnAddress) {
  JitDumpBuilder dump;
  dump.At(1)
      .Lines(0x100, {{0x100, 7, "a.c"}, {0x120, 9, "\xff"}})
      .Load(0x100, "long", std::string(0x40, 'c'));
  dump.At(2).Record(77, "a later kind").Load(0x108, "short", "code").At(3).Move(0, 0x200, 0x40);
  EXPECT_THAT(JitCodeAt(dump.Build(), 0xff), testing::IsEmpty());
  EXPECT_THAT(JitCodeAt(dump.Build(), 0x10b),
              testing::UnorderedElementsAre("long@1 a.c:7", "short@2"));
  EXPECT_THAT(JitCodeAt(dump.Build(), 0x13f), testing::ElementsAre("long@1 a.c:9"));
  EXPECT_THAT(JitCodeAt(dump.Build(), 0x140), testing::IsEmpty());
  EXPECT_THAT(JitCodeAt(dump.Build(), 0x220), testing::ElementsAre("long@3 a.c:9"));
}

TEST(JitDump, UndoesTheShiftOfV8sLinesAndNeverGivesBytesOfItsHeap) {
  const auto with_files = [](const std::string& first, const std::string& second) {
    return JitDumpBuilder(JitDumpBuilder::kV8)
        .Lines(0x100, {{0x140, 1, first}, {0x144, 2, second}})
        .Load(0x100, "get f /a b.js:1:1", "12345678")
        .Build();
  };
  for (const std::string& file :
       {std::string("/a b.js"), std::string("a token"), std::string("a t\0ken", 7)}) {
    EXPECT_THAT(JitCodeAt(with_files(file, file), 0x103),
                testing::ElementsAre("get f /a b.js:1:1@1 /a b.js:1"));
    EXPECT_THAT(JitCodeAt(with_files(file, file), 0x104),
                testing::ElementsAre("get f /a b.js:1:1@1 /a b.js:2"));
    for (const char* inlined : {"/abc.js", "/a longer.js"}) {
      EXPECT_THAT(JitCodeAt(with_files(file, inlined), 0x104),
                  testing::ElementsAre("get f /a b.js:1:1@1"));
    }
  }
}

TEST(JitDump, ReadsTheLinesOfNode18WhichGivesNoColumnAndMarksTheSameFile) {
  for (const std::string& file : {std::string("/a b.js"), std::string("a t\0ken", 7)}) {
    const std::string dump = JitDumpBuilder(JitDumpBuilder::kV8)
                                 .Lines(0x100, {{0x140, 1, file}, {0x144, 2, "\xff"}})
                                 .Load(0x100, "LazyCompile:*f /a b.js:1", "12345678")
                                 .Build();
    EXPECT_THAT(JitCodeAt(dump, 0x104),
                testing::ElementsAre("LazyCompile:*f /a b.js:1@1 /a b.js:2"));
  }
}

TEST(JitDump, NeverTakesCodeForAName) {
  const std::string without_nul =
      Pack().Words({0, 0x100, 0x100, 7, 0}).str() + "name" + std::string("secret\0", 7);
  EXPECT_THAT(JitCodeAt(JitDumpBuilder().Record(0, without_nul).Build(), 0x100),
              testing::IsEmpty());
}

TEST(JitDump, ThatIsStillBeingWrittenGivesEachFunctionWhoseNameIsWhole) {
  JitDumpBuilder dump;
  const size_t first_end = dump.Load(0x100, "first", "code").Build().size();
  const std::string log = dump.Load(0x100, "second", "code").Build();
  for (size_t size = first_end; size < log.size(); ++size) {
    std::vector<std::string> expected = {"first@1"};
    if (size >= log.size() - 4) expected.emplace_back("second@1");
    EXPECT_EQ(JitCodeAt(log.substr(0, size), 0x100), expected) << size;
  }
  EXPECT_THAT(JitCodeAt(log.substr(0, 39), 0x100), testing::ElementsAre("no dump"));
}

TEST(JitDump, GivesEachFunctionOnceWhereverAForkRepeatsABlock) {
  JitDumpBuilder dump;
  const auto add = [&dump](uint64_t start) {
    dump.At(start).Lines(start, {{start, 7, "a.py"}}).Frame(40, 16);
    return dump.Load(start, "f", std::string(40, '\0')).Build();
  };
  add(100);
  const std::string at_fork = add(200);
  add(300);
  const std::string whole = add(400);
  for (size_t written = 0; written < at_fork.size(); ++written) {
    const std::string log = at_fork + whole.substr(written);
    for (const uint64_t start : {100, 200, 300, 400}) {
      ASSERT_THAT(JitCodeAt(log, start), testing::ElementsAre(fmt::format("f@{} a.py:7", start)))
          << written;
    }
    EXPECT_FALSE(binary::JitDump::Parse(AsBytes(log))->CodeAt(300)[0]->eh_frame.empty());
  }
}

}  // namespace
}  // namespace unwindfs
