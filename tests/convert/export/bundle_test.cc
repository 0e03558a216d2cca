#include "convert/profile/bundle.h"

#include <gmock/gmock.h>

#include "convert/base/file_io.h"
#include "convert/pipeline/kept_profile.h"
#include "convert/profile/manifest.h"
#include "convert/profile/pack_reader.h"
#include "tests/support/built_profile.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;

Result<profile::Bundle> BundleOf(const std::string& bundle, const std::string& view) {
  return profile::OpenBundle(TRY(profile::ReadBundleFiles(MemoryFileWith(bundle).get())),
                             MemoryFileWith(view).get());
}

size_t CountNames(const profile::EncodedNames& encoded) {
  const profile::Names names = profile::DecodeNames(encoded).value();
  size_t count = 0;
  for (const auto& entry : names) count += entry.second.size();
  return count;
}

TEST(Bundle, IsRefusedOrUnchangedWhicheverByteIsDamaged) {
  const BuiltProfile built(JitRecording(4));
  const std::string bundle = built.Export("symbols");
  const profile::EncodedNames names = OrDie(BundleOf(bundle, built.view())).names;
  ASSERT_EQ(CountNames(names), 4);
  for (size_t at = 0; at < bundle.size(); ++at) {
    std::string flipped = bundle;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    for (const std::string& damaged : {flipped, bundle.substr(0, at)}) {
      const Result<profile::Bundle> read = BundleOf(damaged, built.view());
      EXPECT_TRUE(!read || read->names == names) << at;
    }
  }
}

TEST(Bundle, OfALaterVersionAsksForANewerRelease) {
  profile::BundleFiles files;
  profile::AddManifest({.version = profile::kBundleVersion + 1}, files);
  EXPECT_THAT(profile::ReadManifest(files).error().message, HasSubstr("newer unwindfs"));
}

TEST(Bundle, GainsFromALaterOneAndLosesNothing) {
  const BuiltProfile built(JitRecording(4));
  const auto joined = [&built](uint64_t earlier, uint64_t later) {
    const perf::RecordingFiles files{
        .main = MemoryFileWith(built.view()),
        .bundle = MemoryFileWith(built.Export("symbols", earlier)),
        .later_bundle = MemoryFileWith(built.Export("symbols", later))};
    const UniqueFd view = OrDie(CreateMemoryFile());
    const auto kept = OrDie(pipeline::TakeKeptProfile(files, {}, view.get()));
    EXPECT_TRUE(ReadFd(view.get()) == built.view());
    return CountNames(kept.value().notes.kept.value().names);
  };
  EXPECT_EQ(joined(1, 3), 3);
  EXPECT_EQ(joined(3, 1), 3);
  EXPECT_EQ(joined(4, 0), 4);
}

TEST(Bundle, TakesLinesFromALaterOneOnlyForTheSameFunction) {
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

TEST(Pack, IsReadWithinItsLimits) {
  const UniqueFd pack = MemoryFileWith(BuiltProfile(JitRecording(4)).Export("pack"));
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
