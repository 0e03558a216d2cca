// Binaries without symbols: Go's, which keep a table of functions, and others, which keep CFI.
#include <set>
#include <sstream>

#include "tests/e2e/unwinding/named_graph.h"

namespace unwindfs {
namespace {

using testing::ContainsRegex;

// A sample falls on the instruction after a slow one, so step's division is not its last.
constexpr std::string_view kInliningGoProgram = R"(package main
var sink int
func step(i int) { sink = sink/(i|1) + i*i }
//go:noinline
func leaf() { for i := 0; i < 200000; i++ { step(i) } }
func inlined() { leaf() }
//go:noinline
func middle() { var pad [50]int; pad[sink&31] = 1; inlined(); sink += pad[1] }
func main() { for i := 0; i < 250; i++ { middle() } }
)";

class StrippedGo : public NamedGraph {
 protected:
  // With the real HOME, so that Go compiles its runtime only once.
  void BuildGo(const std::string& command) const {
    WriteFile(box_ / "app.go", kInliningGoProgram);
    ShellOrDie("cd " + Quote(box_.path()) +
               " && env -u GOROOT GO111MODULE=off GOTOOLCHAIN=local CGO_ENABLED=0 " + command +
               " -o app app.go");
  }
  void ExpectWhole(const std::string& command) const {
    SCOPED_TRACE(command);
    BuildGo(command);
    const KnownProfile profile = RunAndName("./app");
    const std::vector<ScriptSample> hot = profile.In("main.(leaf|step)");
    EXPECT_TRUE(HaveChain(
        hot,
        "runtime.goexit;runtime.main;main.main;main.middle;main.inlined;main.leaf(;main.step)?"));
    EXPECT_GE(profile.report.stops[Stop::kReachedRoot], hot.size() * 99 / 100);
    const std::string lines = Lines();
    for (const char* line : {"main.step [^ ]*app.go:3 .inline.", "main.leaf [^ ]*app.go:5",
                             "main.inlined [^ ]*app.go:6 .inline.", "main.middle [^ ]*app.go:8"}) {
      EXPECT_THAT(lines, ContainsRegex(line));
    }
  }
};

TEST_F(StrippedGo, OfDebian) {
  REQUIRE_TOOL("go");
  ExpectWhole("go build -ldflags='-s -w'");
  ExpectWhole("CGO_ENABLED=1 go build -ldflags='-s -w -linkmode=external'");
}

TEST_F(StrippedGo, OfTheNewestRelease) {
  REQUIRE_TOOL("go");
  REQUIRE_EXTRA_TOOL("go");
  ExpectWhole(ExtraToolBin("go") + "/go build -ldflags='-s -w'");
}

// The table is sound, and describes another program.
TEST_F(StrippedGo, ThatIsOnlyDataInAnotherProgramIsNotUsed) {
  REQUIRE_TOOL("go");
  BuildGo("go build -ldflags='-s -w'");
  box_.RunOrDie("objcopy --dump-section .gopclntab=table --dump-section .go.buildinfo=info app");
  Build("app", R"(
    asm(".section .gopclntab, \"a\"; .balign 32; .incbin \"table\"; .section .go.buildinfo, \"aw\"; .incbin \"info\"; .text");
  )" + std::string(kPlainProgram),
        "-no-pie -fno-asynchronous-unwind-tables -s");
  const KnownProfile profile = RunAndName("./app");
  std::vector<ScriptSample> samples = profile.samples;
  std::erase_if(samples, [](const ScriptSample& sample) {
    return sample.frames.empty() || !sample.frames[0].dso.ends_with("/app)");
  });
  EXPECT_TRUE(HaveChain(samples, "[^;]+;[^;]+;[^;]+(;\\[unknown\\]){1,4}"));
  EXPECT_GE(profile.report.analysed_frames, samples.size() * 99 / 100);
}

// Each "app+0x..." in the text.
std::set<uint64_t> NamelessOffsets(const std::string& text) {
  std::set<uint64_t> offsets;
  for (size_t at = 0; (at = text.find("app+0x", at + 1)) != std::string::npos;) {
    offsets.insert(std::strtoull(&text[at + 6], nullptr, 16));
  }
  return offsets;
}

TEST_F(NamedGraph, AFunctionWithoutANameIsOneFrameOfTheFlameGraph) {
  // Two calls give main two addresses, wherever the samples fall.
  std::string program(kPlainProgram);
  Build("app", program.replace(program.find("REPEAT"), 0, "REPEAT(outer()); "), "-pie");
  std::set<uint64_t> starts;  // In such a program, the address of code is its file offset.
  std::istringstream symbols(box_.RunOrDie(
      "nm app | grep -E ' (_start|main|outer|middle|leaf)$' | cut -d' ' -f1; strip app"));
  for (uint64_t start = 0; symbols >> std::hex >> start;) starts.insert(start);
  box_.Record("raw.data", "./app", kDwarfOptions + " -N");

  const std::set<uint64_t> exact = NamelessOffsets(Export("folded"));
  EXPECT_GT(exact.size(), starts.size());
  const auto expect_functions = [&](const std::string& options) {
    const std::set<uint64_t> drawn = NamelessOffsets(Export("flamegraph", options));
    EXPECT_THAT(drawn, testing::IsSupersetOf(starts)) << options;
    EXPECT_THAT(drawn.upper_bound(*starts.rbegin()), drawn.end()) << options;
  };
  expect_functions("--cache cache");
  box_.RunOrDie("rm app");
  expect_functions("--cache cache --policy anonymous");
}

}  // namespace
}  // namespace unwindfs
