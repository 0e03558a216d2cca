#include "convert/profile/trailer.h"

#include <gmock/gmock.h>

#include "convert/audit/audit.h"
#include "convert/export/formats.h"
#include "tests/support/built_profile.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/trailer_parts.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::string_view kJitStacks = "app;f0 1\napp;f1 1\napp;f2 1\n";

class Trailer : public testing::Test {
 protected:
  static std::string DamageOf(std::string_view file) { return OrDie(OpenProfile(file)).damage; }
  static Result<audit::AuditReport> Audited(std::string_view file, sanitize::Policy policy) {
    return audit::AuditPerfData({.main = MemoryFileWith(file)}, {.policy = policy});
  }
  static std::vector<std::string> Forbidden(std::string_view file, sanitize::Policy policy) {
    std::vector<std::string> kinds;
    for (const audit::AuditFinding& finding : OrDie(Audited(file, policy)).findings) {
      if (finding.forbidden) kinds.push_back(finding.kind);
    }
    return kinds;
  }

  const BuiltProfile built_{JitRecording(3)};
  const std::string file_ = built_.File();
  const size_t start_ = built_.view().size();
};

TEST_F(Trailer, FollowsThePerfDataAsItsHeaderDrawsIt) {
  const TrailerParts parts = TrailerParts::Of(file_);
  EXPECT_EQ(parts.view, built_.view());
  EXPECT_TRUE(parts.head.starts_with(std::string("unwindfs trailer\3\0\0\0\1\0\0\0", 24)));
  EXPECT_EQ(ExportOf(parts.File(), "folded"), kJitStacks);
}

TEST_F(Trailer, SurvivesZerosAfterItAndAPipe) {
  EXPECT_EQ(ExportOf(file_ + std::string(5000, '\0'), "folded"), kJitStacks);
  EXPECT_EQ(ExportOf(ExportOf(file_, exports::kPipeView), "folded"), kJitStacks);
  const std::string large = BuiltProfile(JitRecording(30'000)).File();
  EXPECT_TRUE(ExportOf(ExportOf(large, exports::kPipeView), "folded") == ExportOf(large, "folded"));
}

TEST_F(Trailer, ThatIsCutSaysSoAndLeavesTheSamples) {
  for (size_t size = start_ + 1; size < file_.size(); ++size) {
    const std::string cut = file_.substr(0, size);
    ASSERT_THAT(DamageOf(cut), HasSubstr("its trailer is cut short")) << size;
    ASSERT_FALSE(Audited(cut, sanitize::Policy::kStandard)) << size;
  }
  const std::string piped = ExportOf(file_, exports::kPipeView);
  for (size_t size = piped.find("unwindfs trailer"); size < piped.size(); ++size) {
    ASSERT_THAT(DamageOf(piped.substr(0, size)), HasSubstr("its trailer is cut short")) << size;
  }
  EXPECT_EQ(ParseView(ProfileOf(file_.substr(0, start_ + 80))).samples.size(), 3);
}

TEST_F(Trailer, NoticesAnyChangedBit) {
  for (size_t at = start_; at < file_.size(); ++at) {
    std::string changed = file_;
    changed[at] = static_cast<char>(changed[at] ^ (1 << at % 8));
    ASSERT_THAT(DamageOf(changed), HasSubstr("its trailer")) << at;
  }
  std::string renamed = file_;
  renamed[renamed.find("app")] = 'o';
  EXPECT_THAT(DamageOf(renamed), HasSubstr("checksum"));
}

TEST_F(Trailer, OfALaterVersionOrPastTheLimitSaysSo) {
  TrailerParts later = TrailerParts::Of(file_);
  later.head[16] = profile::kTrailerVersion + 1;
  EXPECT_THAT(DamageOf(later.File()), HasSubstr("needs a newer unwindfs"));
  std::string huge = file_;
  huge[start_ + later.head.size() + 3] = 0x11;
  EXPECT_THAT(DamageOf(huge), HasSubstr("over the limit of 256 MiB"));
  EXPECT_THAT(Audited(huge, sanitize::Policy::kStandard).error().message, HasSubstr("limit"));
}

TEST_F(Trailer, ObeysThePolicy) {
  EXPECT_THAT(Forbidden(file_, sanitize::Policy::kStandard), IsEmpty());
  const std::string anonymous = ProfileOf(file_, AnonymousOptions());
  EXPECT_THAT(Forbidden(anonymous, sanitize::Policy::kAnonymous), IsEmpty());
  EXPECT_EQ(ExportOf(anonymous, "folded"), kJitStacks);
  EXPECT_THAT(TrailerParts::Of(anonymous).body, testing::Not(HasSubstr("/src")));

  TrailerParts grafted = TrailerParts::Of(file_);
  grafted.view = TrailerParts::Of(anonymous).view;
  EXPECT_THAT(Forbidden(grafted.File(), sanitize::Policy::kAnonymous),
              testing::IsSupersetOf({"code_addresses", "paths", "host", "clock"}));
}

TEST_F(Trailer, WithAProgramsDataFailsTheAuditAndIsPassedOnWithout) {
  TrailerParts parts = TrailerParts::Of(file_);
  parts.body.replace(parts.body.find("/src/app.js"), 11, "/a.js?key=1");
  EXPECT_THAT(Forbidden(parts.File(), sanitize::Policy::kStandard), ElementsAre("jit_data"));
  const std::string passed = ProfileOf(parts.File());
  EXPECT_THAT(Forbidden(passed, sanitize::Policy::kStandard), IsEmpty());
  EXPECT_THAT(TrailerParts::Of(passed).body, testing::Not(HasSubstr("key")));
}

TEST_F(Trailer, HasNoNamesWithNamesOff) {
  const std::string bare = ProfileOf(file_, {.view = {.names = sanitize::NamesMode::kOff}});
  const profile::Profile opened = OrDie(OpenProfile(bare));
  EXPECT_FALSE(opened.has_names);
  EXPECT_THAT(opened.names, IsEmpty());
  EXPECT_THAT(TrailerParts::Of(bare).body, testing::Not(HasSubstr("app.js")));
  EXPECT_EQ(opened.id, OrDie(OpenProfile(file_)).id);
}

}  // namespace
}  // namespace unwindfs
