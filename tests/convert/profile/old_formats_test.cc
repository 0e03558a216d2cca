// What earlier releases stored opens whole, with no binary.
#include <gmock/gmock.h>

#include "convert/pipeline/resolve.h"
#include "convert/profile/pack_reader.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/shell.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;

constexpr std::string_view kStacksOfVersionTwo =
    "app;_start;run;jit;compiled 52000000\napp;_start;run;middle;leaf;step 12000000\n";

std::string Frozen(const std::string& name) {
  return ReadHexFile(SourcePath("tests/frozen/" + name + ".hex"));
}

// As one file of today's format.
std::string Upgraded(const std::string& stem) {
  const UniqueFd output = MemoryFileWith("");
  OrDie(pipeline::Resolve({.main = MemoryFileWith(Frozen(stem + "_view")),
                           .bundle = MemoryFileWith(Frozen(stem + "_bundle"))},
                          {}, output.get()));
  return ReadFd(output.get());
}

TEST(OldFormats, AnArchiveOfVersionOne) {
  EXPECT_EQ(ExportOf(Upgraded("version_1/archived"), "folded"),
            "app;root;middle 1\napp;root;outer;middle;leaf 3\n");
}

TEST(OldFormats, AnArchiveOfVersionTwoWithItsDateAndReport) {
  const std::string upgraded = Upgraded("version_2/archived");
  EXPECT_EQ(ExportOf(upgraded, "folded"), kStacksOfVersionTwo);
  const profile::Profile opened = OrDie(OpenProfile(upgraded));
  EXPECT_EQ(opened.report.modified_ns, 1'780'315'200'000'000'000);
  EXPECT_EQ(opened.report.stops[Stop::kReachedRoot], 16);
}

TEST(OldFormats, WhatRecordWroteInVersionTwo) {
  EXPECT_EQ(
      ExportOf(Upgraded("version_2/recorded"), "folded"),
      "app;_start;run;jit;[jit]+0x1000000b 24000000\napp;_start;run;middle;leaf;step 8000000\n");
}

TEST(OldFormats, APackOfVersionTwo) {
  EXPECT_EQ(ExportOf(ProfileOf(Frozen("version_2/pack")), "folded"), kStacksOfVersionTwo);
}

TEST(OldFormats, AnArchiveOfVersionThree) {
  EXPECT_EQ(ExportOf(Frozen("version_3/archived"), "folded"), kStacksOfVersionTwo);
  EXPECT_EQ(OrDie(OpenProfile(Frozen("version_3/archived"))).id,
            OrDie(OpenProfile(Upgraded("version_2/archived"))).id);
}

TEST(OldFormats, AWindowOfVersionThreeInEachOfItsForms) {
  for (const std::string form : {"window", "piped", "pack"}) {
    const std::string bytes = Frozen("version_3/" + form);
    EXPECT_EQ(ExportOf(bytes, "folded"), "app;_start;middle;leaf;step 1000000000\n") << form;
    EXPECT_EQ(OrDie(OpenProfile(bytes)).id.shape, 0x002d5b6d12ad21ce) << form;
  }
  const profile::Report report = OrDie(OpenProfile(Frozen("version_3/window"))).report;
  EXPECT_EQ(report.window_from_ns, 1'798'632'772'000'000'000);
  EXPECT_EQ(report.window_to_ns, 1'798'632'773'000'000'000);
}

TEST(OldFormats, AJoinOfVersionThreeWithItsWindows) {
  const std::string bytes = Frozen("version_3/joined");
  EXPECT_EQ(ExportOf(bytes, "folded"), "app;_start;middle;leaf;step 2000000000\n");
  EXPECT_THAT(OrDie(OpenProfile(bytes)).id.windows,
              testing::ElementsAre(profile::WindowId{0x002d5b6d12ad21ce}, testing::_));
}

// Ids are stored, so these numbers may never change.
TEST(OldFormats, EachFormOfARecordingHasItsId) {
  const profile::ProfileId id = OrDie(OpenProfile(Upgraded("version_2/archived"))).id;
  EXPECT_EQ(id, (profile::ProfileId{.shape = 0xbc5a2759dbf5beee, .origin = 0x9ed43d6f1b3d2391}));
  EXPECT_EQ(OrDie(OpenProfile(ProfileOf(Frozen("version_2/recording")))).id, id);
  EXPECT_EQ(OrDie(OpenProfile(Frozen("version_2/pack"))).id,
            (profile::ProfileId{.shape = id.shape}));
  EXPECT_FALSE(OrDie(OpenProfile(Upgraded("version_2/recorded"))).id.IsOfSameRecording(id));
}

TEST(OldFormats, ABundleIsRefusedOrUnchangedWhicheverByteIsDamaged) {
  const std::string view = Frozen("version_2/archived_view");
  const std::string bundle = Frozen("version_2/archived_bundle");
  const profile::EncodedNames names = profile::EncodeNames(OrDie(OpenProfile(view, bundle)).names);
  ASSERT_EQ(names.size(), 2);
  for (size_t at = 1; at < bundle.size(); ++at) {
    std::string flipped = bundle;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    for (const std::string& damaged : {flipped, bundle.substr(0, at)}) {
      const profile::Profile read = OrDie(OpenProfile(view, damaged));
      EXPECT_TRUE(!read.damage.empty() || profile::EncodeNames(read.names) == names) << at;
    }
  }
}

TEST(OldFormats, APackIsReadWithinItsLimits) {
  const UniqueFd pack = MemoryFileWith(Frozen("version_2/pack"));
  EXPECT_TRUE(OrDie(profile::ReadPack(pack.get())).value().view);
  const auto refusal = [&pack](const profile::PackLimits& limits) {
    const auto read = profile::ReadPack(pack.get(), limits);
    return read ? "" : read.error().message;
  };
  EXPECT_THAT(refusal({.view_bytes = 100}), HasSubstr("its view is over the limit"));
  EXPECT_THAT(refusal({.other_bytes = 1000}), HasSubstr("unpacked, it is over the limit"));
  EXPECT_THAT(refusal({.entries = 3}), HasSubstr("over 3 entries"));
}

}  // namespace
}  // namespace unwindfs
