#include <gmock/gmock.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <cstdlib>
#include "convert/profile/process_rows.h"
#include "convert/profile/stack_sums.h"

namespace unwindfs::profile {
namespace {

using testing::ElementsAre;

// Each function is a stack, with one sample of thread 7.
StackSums SumsOfFunctions(const std::vector<std::string>& functions) {
  StackSums sums{
      .strings = {""}, .tasks = {{.comm = "app"}}, .threads = {{7, 7, 0}}, .nodes = {{}}};
  for (uint32_t index = 0; index < functions.size(); ++index) {
    sums.strings.push_back(functions[index]);
    sums.frames.push_back({.function = index + 1});
    sums.nodes.push_back({index, 1});
    sums.entries.push_back({.node = index + 1, .sum = {1, 10, 100}});
  }
  return sums;
}

TEST(StackSumsBuilder, GivesNothingOfWhatItGaveBefore) {
  StackSumsBuilder builder;
  builder.Add(SumsOfFunctions({"secret", "b", "a"}), 0);
  builder.Take();
  builder.Add(SumsOfFunctions({"a", "b"}), 0);
  const StackSums sums = builder.Take();
  EXPECT_THAT(sums.strings, ElementsAre("", "a", "b"));
  EXPECT_EQ(sums.frames.size(), 2);
  EXPECT_EQ(sums.entries.size(), 2);
}

TEST(StackSumsBuilder, StaysSmallWhileTheSameStacksComeAgain) {
  StackSums again = SumsOfFunctions({"a"});
  again.entries.resize(1000, again.entries[0]);
  StackSumsBuilder builder;
  for (int turn = 0; turn < 1050; ++turn) builder.Add(again, 0);
  EXPECT_LT(builder.bytes(), 1 << 20);
  const StackSums sums = builder.Take();
  ASSERT_EQ(sums.entries.size(), 1);
  EXPECT_EQ(sums.entries[0].sum.samples, 1'050'000);
}

TEST(StackSumsBuilder, TellsApartTheNamesThatOneAddressHasInSeveralProfiles) {
  const AddressNames plain{.symbol = {"f"}, .source = {"a.c", 1}};
  const std::vector<AddressNames> all = {
      plain,
      {.symbol = {"g"}, .source = plain.source},
      {.symbol = plain.symbol, .source = {"b.c", 1}},
      {.symbol = plain.symbol, .source = {"a.c", 2}},
      {.symbol = plain.symbol, .source = plain.source, .inlined = {{"h", {"a.h", 3}}}},
      {.symbol = plain.symbol, .source = plain.source, .inlined = {{"h", {"a.h", 4}}}}};
  StackSumsBuilder builder;
  for (const char* library : {"/one.so", "/two.so", "/one.so"}) {
    for (const AddressNames& names : all) {
      Profile profile{.threads = {{}}, .stacks = {{{1, 1}, 0, 0, 1}}, .frames = {0}};
      profile.table.modules = {{.kind = process::FileKind::kFile, .identity = {library}}};
      profile.table.locations = {{.offset = 64, .names = &names}};
      builder.Add(profile, 0, SampleTimes({}, 0), 0);
    }
  }
  EXPECT_EQ(builder.Take().entries.size(), 2 * all.size());
}

TEST(ProcessSummer, KeepsTheProcessesThatChangedMost) {
  std::mt19937 random(1);
  StackSums sums{.tasks = {{.comm = "a", .host = "one"},
                           {.comm = "b", .host = "one"},
                           {.comm = "a", .host = "two"}}};
  std::map<std::pair<uint32_t, std::string>, int64_t> changes;
  ProcessSummer summer;
  for (int turn = 0; turn < 20; ++turn) {
    const bool is_base = turn % 3 == 0;
    std::vector<WeightSum> of_threads;
    for (sums.threads.clear(); sums.threads.size() < 1000;) {
      const auto pid = static_cast<uint32_t>(random() % 2000);
      const auto task = static_cast<uint32_t>(random() % 3);
      const int64_t weight = 1 + random() % 5;
      sums.threads.push_back({pid, pid + turn % 2, task});
      of_threads.push_back({1, static_cast<uint64_t>(weight)});
      changes[{pid, sums.tasks[task].host}] += is_base ? -2 * weight : weight;
    }
    summer.Add(sums, of_threads, is_base);
  }
  const TopTable table = std::move(summer).Table(100, 2);
  ASSERT_EQ(table.rows.size(), 100);
  EXPECT_EQ(table.left_out, changes.size() - 100);
  int64_t least = INT64_MAX;
  for (const TopRow& row : table.rows) {
    const auto change = changes.extract({std::stoul(row.name), row.host});
    ASSERT_TRUE(change);
    EXPECT_EQ(static_cast<int64_t>(row.now.total - 2 * row.base.total), change.mapped());
    least = std::min(least, std::abs(change.mapped()));
  }
  for (const auto& [process, change] : changes) EXPECT_LE(std::abs(change), least);
}

TEST(ProcessSummer, NamesAProcessByItsFirstThreadOrElseItsBusiest) {
  ProcessSummer summer;
  summer.Add({.tasks = {{.comm = "main"}, {.comm = "busy"}, {.comm = "calm"}},
              .threads = {{1, 1, 0}, {1, 2, 1}, {3, 4, 2}, {3, 5, 1}}},
             std::vector<WeightSum>{{1, 1}, {1, 9}, {1, 2}, {1, 3}}, false);
  const TopTable table = std::move(summer).Table(10, 1);
  std::map<std::string, std::string> labels;
  for (const TopRow& row : table.rows) labels[row.name] = row.label;
  EXPECT_THAT(labels, ElementsAre(testing::Pair("1", "main"), testing::Pair("3", "busy")));
}

}  // namespace
}  // namespace unwindfs::profile
