// Code without CFI, whose instructions put its return address where a word of data is.
#include <gmock/gmock.h>

#include <string>

#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

// The first way to a return is one that never runs, and that forgets to pop.
constexpr std::string_view kMisleadingProgram = R"(
  #include <time.h>
  asm(".text\n.type sly, @function\nsly:" WORD "; push %rax; mov $500000, %ecx\n"
      ".type spin, @function\nspin: dec %ecx; jnz spin; jz 2f; ret\n.size spin, .-spin\n"
      "2: pop %rax; ret\n"
      "decoy: nop; nop; nop; nop; call idle; after_decoy: ret; idle: ret");
  void sly(void);
  int main(void) { while (clock() < CLOCKS_PER_SEC / 10) sly(); })";

TEST(MisleadingCode, PutsNoStackWordInAView) {
  REQUIRE_PERF();
  const PerfSandbox box;
  // A secret, a pointer into code, and the return address of a call that leads elsewhere.
  for (const std::string word :
       {"movabs $0x5ec2e75ec2e7, %rax", "lea decoy+3(%rip), %rax", "lea after_decoy(%rip), %rax"}) {
    box.Compile("app", kMisleadingProgram, Quote("-DWORD=\"" + word + "\""));
    box.Record("raw.data", "./app");
    box.RunOrDie("rm -f view.data; " + Quote(UnwindfsPath()) + " convert raw.data -o view.data");
    size_t in_loop = 0;
    for (const ScriptSample& sample : box.Script(box / "view.data", "--kallsyms /dev/null")) {
      if (!sample.UserChain().ends_with("spin")) continue;
      ++in_loop;
      EXPECT_EQ(sample.UserChain(), "spin") << word;
    }
    EXPECT_GT(in_loop, 0) << word;
    const std::string secret =
        "\xc2\x5e\xe7\xc2\x5e";  // Less its lowest byte, which a frame lowers.
    EXPECT_EQ(ReadFile(box / "raw.data").find(secret) != std::string::npos,
              word.starts_with("mov"));
    EXPECT_EQ(ReadFile(box / "view.data").find(secret), std::string::npos);
  }
}

}  // namespace
}  // namespace unwindfs
