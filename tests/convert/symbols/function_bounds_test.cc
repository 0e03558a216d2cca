#include "convert/cfi/function_bounds.h"

#include <gmock/gmock.h>

#include <sstream>

#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

// The judge is the symbol table of the same program, before it was stripped.
TEST(FunctionBounds, AreThoseOfTheSymbolsThatWereStripped) {
  REQUIRE_TOOL("g++");
  const PerfSandbox box;
  constexpr std::string_view kSource = R"(
    extern "C" {
    void known_plain(volatile int* p) { *p = 1; }
    void known_catching(void (*f)()) { struct Guard { void (*f)(); ~Guard() { f(); } } guard{f}; f(); }
    }
    asm(".text; .globl without_cfi; without_cfi: nop; ret; .size without_cfi, 2");
    int main() {})";
  for (const std::string flags :
       {"-pie", "-no-pie -fno-pie -Wl,--no-eh-frame-hdr", "-m32 -fno-exceptions",
        "-g -fno-exceptions -fno-asynchronous-unwind-tables"}) {
    const bool needs_runtime = flags.find("-fno-exceptions") == std::string::npos;
    box.Compile("app", kSource, flags + (needs_runtime ? " -lstdc++" : ""), "gcc -x c++");
    std::istringstream symbols(box.RunOrDie("nm -S app | grep 'known_\\|without_cfi'"));
    std::string image =
        box.RunOrDie("objcopy --strip-all --keep-section=.debug_frame app; cat app");
    if (flags == "-pie") image.replace(0x28, 8, 8, '\0').replace(0x3c, 4, 4, '\0');  // No sections.
    const auto file = binary::ElfFile::FromImage({image.begin(), image.end()}, "app");
    ASSERT_NE(file, nullptr);
    const cfi::FunctionBounds bounds(*file);

    int count = 0;
    uint64_t start = 0;
    uint64_t size = 0;
    for (std::string type, name; symbols >> std::hex >> start >> size >> type >> name; ++count) {
      const auto expected = name == "without_cfi" ? std::nullopt : std::optional(ElfAddr{start});
      EXPECT_EQ(bounds.StartOf(ElfAddr{start}), expected) << flags << " " << name;
      EXPECT_EQ(bounds.StartOf(ElfAddr{start + size - 1}), expected) << flags << " " << name;
    }
    EXPECT_GE(count, 3) << flags;
  }
}

}  // namespace
}  // namespace unwindfs
