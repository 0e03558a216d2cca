#include "convert/profile/module_names.h"

#include <gmock/gmock.h>

namespace unwindfs {
namespace {

profile::ModuleNames OfVersionTwo() {
  profile::ModuleNames names;
  names.Add(0x10, {.symbol = {"f", 0x10, 4}, .source = {"a", 7, 5}}, 100);
  names.Add(0x10, {.symbol = {"g", 0x0f, 4}, .source = {"a", 9}}, 120);
  names.AddFunctionStart(0x30, 0x28);
  return names;
}

TEST(ModuleNames, VersionTwoStaysAsItIs) {
  const Blob stored = {2, 3, 1, 'f', 1,   'a', 1, 'g', 2, 0x10, 100, 0, 0, 4, 0,    1,
                       7, 5, 0, 0,   120, 2,   1, 4,   0, 1,    9,   0, 0, 1, 0x30, 8};
  EXPECT_EQ(OfVersionTwo().Encode(), stored);
  EXPECT_EQ(profile::ModuleNames::Decode(stored).value_or(profile::ModuleNames()).Encode(), stored);
  for (size_t size = 0; size < stored.size(); ++size) {
    EXPECT_FALSE(profile::ModuleNames::Decode(Bytes(stored).first(size))) << size;
  }
  Blob newer = stored;
  newer[0] = 3;
  EXPECT_FALSE(profile::ModuleNames::Decode(newer));
}

TEST(ModuleNames, AnAddressHasTheNameOfItsTime) {
  const profile::ModuleNames names = OfVersionTwo();
  EXPECT_EQ(names.Find(0x10, 99), nullptr);
  EXPECT_EQ(names.Find(0x10, 119)->symbol.name, "f");
  EXPECT_EQ(names.Find(0x10, 120)->symbol.name, "g");
  EXPECT_EQ(names.Find(0x11), nullptr);
  EXPECT_EQ(names.Find(0x30), nullptr);
}

TEST(ModuleNames, GainOnlyWhatTheyLack) {
  profile::ModuleNames names;
  names.AddFunctionStart(0x10, 0x10);
  names.Add(0x30, {.symbol = {"own", 0x28, 16}});
  names.Improve(OfVersionTwo());
  EXPECT_THAT(names.TimesOf(0x10), testing::ElementsAre(100, 120));
  EXPECT_EQ(names.Find(0x30)->symbol.name, "own");
  EXPECT_EQ(names.function_start_count(), 0);
}

TEST(ModuleNames, TakeLinesOnlyForTheSameFunction) {
  profile::ModuleNames earlier;
  earlier.Add(1, {.symbol = {"same"}});
  earlier.Add(2, {.symbol = {"first"}});
  earlier.Add(3, {.symbol = {"rich"}, .source = {"a.c", 3}});
  profile::ModuleNames later;
  later.Add(1, {.symbol = {"same"}, .source = {"a.c", 1}});
  later.Add(2, {.symbol = {"second"}, .source = {"a.c", 2}});
  later.Add(3, {.symbol = {"rich"}});
  earlier.Improve(later);
  EXPECT_EQ(earlier.Find(1)->source.line, 1);
  EXPECT_EQ(earlier.Find(2)->symbol.name, "first");
  EXPECT_EQ(earlier.Find(3)->source.line, 3);
}

}  // namespace
}  // namespace unwindfs
