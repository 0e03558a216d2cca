// One file is a whole profile: what the commands write, send and add to.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/known_binary.h"
#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class WholeProfile : public testing::Test, protected PerfSandbox {
 protected:
  static constexpr const char* kChain = "app;root;outer;middle;leaf ";

  WholeProfile() {
    RecordingBuilder builder;
    binary_.MapInto(builder.Comm("app"));
    builder.Sample(KnownBinary::Sample()).Sample(KnownBinary::Sample());
    WriteFile(*this / "raw.data", builder.Build());
  }

  CommandResult Try(const std::string& script) {
    return PerfSandbox::Run(
        fmt::format("set -e; u() {{ {} \"$@\"; }}; {}", Quote(UnwindfsPath()), script));
  }
  std::string Do(const std::string& script) {
    const CommandResult result = Try(script);
    EXPECT_EQ(result.status, 0) << script << "\n" << result.err;
    return result.out + result.err;
  }
  std::string Folded(const std::string& input) {
    return Do("u convert --format folded -o - " + input);
  }

  const KnownBinary binary_{*this / "libknown.so"};
};

TEST_F(WholeProfile, KeepsItsNamesHoweverItIsWritten) {
  const std::vector<std::string> ways = {"-o out",
                                         "-o - >out",
                                         "-o - | cat >out",
                                         "-o out --policy anonymous",
                                         "-o out --callchains user",
                                         "-o out --comm app",
                                         "-o out --focus leaf --policy anonymous",
                                         "--from +0s -o - | cat >out"};
  for (size_t way = 0; way < ways.size(); ++way) {
    Do(fmt::format("u convert raw.data {}; cp out copy{}", ways[way], way));
  }
  Do("rm raw.data libknown.so");
  for (size_t way = 0; way < ways.size(); ++way) {
    EXPECT_EQ(Folded(fmt::format("copy{}", way)), kChain + std::string("2\n")) << ways[way];
  }
}

TEST_F(WholeProfile, GivesTheSameThroughAPipe) {
  Do("u convert raw.data -o file; u convert raw.data -o - | cat >stream");
  Do("u convert raw.data -o anonymous --policy anonymous");
  EXPECT_THAT(Try("cat raw.data | u top -").err, HasSubstr("cannot be read through a pipe"));
  Do("rm raw.data libknown.so");
  for (const char* input : {"file", "stream", "anonymous"}) {
    for (const char* command :
         {"top --json", "convert --format folded -o -", "convert -o - --format script"}) {
      EXPECT_EQ(Do(fmt::format("cat {} | u {} -", input, command)),
                Do(fmt::format("u {} {}", command, input)))
          << command << " " << input;
    }
    Do(fmt::format("u convert {0} -o a; u convert <(cat {0}) -o b; cmp a b", input));
  }
  EXPECT_EQ(Do("cat file | u explain --json -"), Do("u explain --json file"));
  EXPECT_THAT(Do("head -c -9 file | u top -"), HasSubstr("its trailer is cut short"));
}

TEST_F(WholeProfile, ASelectionIsExplainedByItsOwnSamples) {
  RecordingBuilder builder;
  binary_.MapInto(builder.Comm("app"));
  for (int i = 0; i < 5; ++i) builder.Sample(KnownBinary::Sample());
  builder.Comm("part").Mmap("/gone/lib.so", 0x1000, 0x1000).Sample(KnownBinary::Sample());
  for (int i = 0; i < 3; ++i) builder.Sample({.ip = 0x1100, .stack = {1, 2}});
  WriteFile(*this / "mixed.data", builder.Build());
  for (const char* policy : {"standard", "anonymous"}) {
    Do(fmt::format("u convert mixed.data --comm part --policy {} -o part", policy));
    EXPECT_THAT(Do("u explain part; u audit part --policy " + std::string(policy)),
                AllOf(HasSubstr("a selection from 9 samples"),
                      testing::ContainsRegex("4 samples, 4 with a user stack. 25(.0)?% of those"),
                      testing::ContainsRegex("3 +[/a-z]*lib.so .missing")));
  }
  EXPECT_THAT(Do("u convert part --focus leaf -o less; u explain less"),
              HasSubstr("1 with a user stack. 100%"));
}

TEST_F(WholeProfile, SelectionsAreAddedOnlyIfTheyAreKnownNotToOverlap) {
  RecordingBuilder builder;
  binary_.MapInto(builder.Comm("app"));
  for (uint64_t second = 1; second <= 4; ++second) {
    if (second == 4) builder.Comm("last");
    builder.At(second * 1'000'000'000).Sample(KnownBinary::Sample());
  }
  WriteFile(*this / "four.data", builder.Build());
  Do("s() { u convert four.data -o \"$@\"; }; s early --to +1.5s; s late --from +1.5s; "
     "s middle --from +0.5s --to +2.5s; s hidden --from +0.5s --policy anonymous; "
     "s app --comm app --policy anonymous; s last --comm last --policy anonymous");
  for (const char* inputs :
       {"early late", "app last", "early middle four.data", "late early late"}) {
    EXPECT_EQ(Folded(inputs), Folded("four.data")) << inputs;
  }
  for (const char* command : {"top", "convert -o out.folded", "convert -o out.ndjson.gz"}) {
    for (const char* inputs : {"early middle", "early late middle", "early hidden"}) {
      const CommandResult result = Try(fmt::format("u {} {}", command, inputs));
      EXPECT_EQ(result.status, 1) << command << " " << inputs;
      EXPECT_THAT(result.err, testing::ContainsRegex("of one recording that (may )?overlap"));
    }
  }
  Do("u top early --base middle");
}

TEST_F(WholeProfile, AnnotatingSaysWhichBinariesAreAbsent) {
  REQUIRE_PERF();
  Do("u convert raw.data -o p");
  EXPECT_THAT(Try("u perf annotate --stdio -i p").err, Not(HasSubstr("cannot annotate what")));
  EXPECT_THAT(Try("rm libknown.so; u perf annotate --stdio -i p").err,
              AllOf(HasSubstr("libknown.so"), HasSubstr("--symfs")));
  EXPECT_THAT(Try("u perf report --stdio -i p").err, Not(HasSubstr("--symfs")));
}

TEST_F(WholeProfile, GainsLateNamesInPlaceAndLosesNone) {
  Do("u convert raw.data --names off -o p; chmod 640 p; rm raw.data");
  EXPECT_THAT(Folded("p"), AllOf(Not(HasSubstr("leaf")), HasSubstr("--names=add")));
  EXPECT_THAT(Try("u convert p -o p").err, HasSubstr("never overwritten"));
  EXPECT_EQ(Do("u convert p -o p --names add; rm libknown.*; cp p named"), "");
  EXPECT_THAT(Folded("p"), HasSubstr(kChain));
  EXPECT_THAT(Do("u convert p -o p --names add"), HasSubstr("p: found no names to add"));
  EXPECT_EQ(Do("cmp p named; stat -c %a p; ls -A"), "640\nnamed\np\n");
}

TEST_F(WholeProfile, IsNeverReplacedByLessOfItself) {
  Do("u convert raw.data -o p; head -c -9 p >cut; cp p p0; cp cut cut0; cp raw.data raw0");
  for (const char* arguments :
       {"p -o p --policy anonymous", "p -o p --comm app", "p -o p --callchains kernel",
        "p -o p --format folded", "cut -o cut", "raw.data -o raw.data"}) {
    EXPECT_NE(Try(fmt::format("u convert --names add {}", arguments)).status, 0) << arguments;
  }
  Do("cmp p p0; cmp cut cut0; cmp raw.data raw0");
}

TEST_F(WholeProfile, IsSharedAsAnAnonymousPackThatSaysWhatItReveals) {
  EXPECT_THAT(Do("u share raw.data"),
              AllOf(HasSubstr("profile.tar.zst"), HasSubstr("meets the anonymous policy"),
                    HasSubstr(": app\n"), HasSubstr(": libknown.so\n")));
  Do("rm raw.data libknown.so; u audit profile.tar.zst --policy anonymous");
  EXPECT_THAT(Folded("profile.tar.zst"), HasSubstr(kChain));
  EXPECT_THAT(Do("zstdcat profile.tar.zst"), Not(HasSubstr(path())));
}

TEST_F(WholeProfile, AGuessedCommandLeadsToTheRightOne) {
  for (const auto& [guess, command] : {std::pair("export", "'convert'"),
                                       {"pack", "'share'"},
                                       {"anonymize", "'share'"},
                                       {"shrae", "'share'"},
                                       {"reprot", "'perf'"},
                                       {"anonimize", "'share'"},
                                       {"TOP", "'top'"},
                                       {"report", "'perf'"}}) {
    const CommandResult result = Try(fmt::format("u {} raw.data", guess));
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, HasSubstr(command)) << guess;
  }
}

TEST_F(WholeProfile, AnOutputsNameChoosesItsFormatOrIsRefused) {
  for (const auto& [name, format] : {std::pair("a.json.gz", "firefox"),
                                     {"a.tar.zst", "pack"},
                                     {"a.symbols.tar.zst", "symbols"},
                                     {"a.html", "html"},
                                     {"A.SVG", "flamegraph"}}) {
    Do(fmt::format("u convert raw.data -o {0}; u convert raw.data --format {1} -o {1}; cmp {0} {1}",
                   name, format));
  }
  for (const char* name :
       {"b.zip", "b.tar.gz", "b.json", "b.png", "b.txt", "b.PDF", "b.pgo", "b.svg --format folded",
        "b.json --format firefox", "b.data --format pack"}) {
    const CommandResult result = Try(fmt::format("u convert raw.data -o {}", name));
    EXPECT_EQ(result.status, 2) << name;
    EXPECT_THAT(result.err, HasSubstr("flamegraph")) << name;
  }
  EXPECT_THAT(Do("ls"), Not(HasSubstr("b.")));
}

TEST_F(WholeProfile, AFullDiskNamesTheOutput) {
  for (const char* format : {"perf", "folded", "pack"}) {
    EXPECT_THAT(Try(fmt::format("u convert raw.data --format {} -o /dev/full", format)).err,
                AllOf(HasSubstr("/dev/full"), HasSubstr("No space left")))
        << format;
  }
}

TEST_F(WholeProfile, TheAuditOfAnExportSaysWhatToAuditInstead) {
  for (const auto& [format, kind] : {std::pair("pprof", "pprof"),
                                     {"folded", "folded"},
                                     {"flamegraph", "flame graph"},
                                     {"html", "web page"},
                                     {"firefox", "Firefox"},
                                     {"script", "script"}}) {
    const CommandResult result =
        Try(fmt::format("u convert raw.data --format {} -o out; u audit out", format));
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, AllOf(HasSubstr(kind), HasSubstr("and audit it"))) << format;
  }
}

TEST_F(WholeProfile, ControlCharactersInANameReachNoTerminal) {
  const std::string name = Quote("d/a\x1b[2J\xc2\x9b.data");
  Do(fmt::format("mkdir d; cp raw.data {0}; echo text > {0}.data", name));
  for (const std::string& command : std::vector<std::string>{
           "top d --by recording", "explain " + name, "audit " + name, "warm d --cache c",
           "cache list --cache c", "cache forget --cache c " + name,
           fmt::format("share {0} -o {0}.tar.zst", name), fmt::format("convert {0} -o {0}", name),
           "status " + name, "top --by " + name}) {
    const CommandResult result = Try("u " + command);
    EXPECT_THAT(result.out + result.err, AllOf(Not(HasSubstr("\x1b")), Not(HasSubstr("\xc2\x9b"))))
        << command;
  }
}

}  // namespace
}  // namespace unwindfs
