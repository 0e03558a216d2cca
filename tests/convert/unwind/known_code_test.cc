// Code that is known by its instructions, and beside each piece one that only looks like it.
#include <dwarf.h>
#include <gmock/gmock.h>

#include "tests/support/built_process.h"
#include "tests/support/elf_builder.h"

namespace unwindfs {
namespace {

using std::string_literals::operator""s;

// The code under test is at 0x1100. A leaf with CFI is at 0x1000, and a root at 0x1f00.
class KnownCode : public testing::Test {
 protected:
  static constexpr uint64_t kCaller = 0x1f10;
  static constexpr unsigned kLinkRegister = 30;

  static ElfBuilder Around(const std::string& code, const arch::Machine& machine) {
    return ElfBuilder(machine)
        .Function(0x1000, 0x100)
        .Function(0x1f00, 0x100, Cfi().Undefined(machine.return_column))
        .Code(0x1100, code);
  }
  static std::string Instructions(const std::vector<uint32_t>& words) {
    return std::string(AsText(BytesOf(std::span(words))));
  }
  static auto Is(const std::vector<uint64_t>& frames, Stop stop = Stop::kReachedRoot) {
    return testing::AllOf(testing::Field("frames", &BuiltChain::frames, frames),
                          testing::Field("stop", &BuiltChain::stop, stop));
  }
};

TEST_F(KnownCode, Aarch64CloneDoesNotGiveTheChildItsParentsCaller) {
  const auto unwind = [](uint32_t mov_number, uint64_t result) {
    // mov x8; svc #0; cmp x0, #0; b.eq child; ret; child: mov x29, #0
    const std::string code =
        Instructions({mov_number, 0xd4000001, 0xf100001f, 0x54000040, 0xd65f03c0, 0xd280001d});
    return BuiltProcess(arch::kArm64, Around(code, arch::kArm64).Function(0x1100, 0x14).Build())
        .Unwind({.pc = 0x1108, .registers = {{0, result}, {kLinkRegister, kCaller}}, .stack = {0}});
  };
  for (const uint32_t clone : {0xd2801b88, 0xd2803668}) {
    EXPECT_THAT(unwind(clone, 77), Is({0x1108, kCaller - 1}));
    EXPECT_THAT(unwind(clone, 0), Is({0x1108}));
  }
  EXPECT_THAT(unwind(0xd28007e8, 0), Is({0x1108, kCaller - 1}));  // read
}

TEST_F(KnownCode, Amd64FcontextIsARootOnlyIfItPlantsItsOwnAddress) {
  const auto unwind = [](char distance) {
    // lea finish(%rip), %rcx; ret; finish: xor %rdi, %rdi; call; hlt
    const std::string code = "\x48\x8d\x0d"s + distance + "\0\0\0\xc3\x48\x31\xff\xe8\0\0\0\0\xf4"s;
    return BuiltProcess(arch::kAmd64, Around(code, arch::kAmd64).Build())
        .Unwind({.pc = 0x1010, .stack = {0x1108, kCaller}});
  };
  EXPECT_THAT(unwind(1), Is({0x1010, 0x1107}));
  EXPECT_THAT(unwind(2), Is({0x1010, 0x1107}, Stop::kNoUnwindInfo));
}

TEST_F(KnownCode, Aarch64CoroutinesEndAtTheirEntries) {
  const auto unwind = [](const std::vector<uint32_t>& code) {
    return BuiltProcess(arch::kArm64, Around(Instructions(code), arch::kArm64).Build())
        .Unwind({.pc = 0x1010, .registers = {{kLinkRegister, 0x110c}}, .stack = {0, kCaller}});
  };
  const std::vector<uint32_t> start_context = {0,          0,          0xd503201f,
                                               0xaa1303e0, 0xb5fff9c0, 0x17fff579};
  const std::vector<uint32_t> fcontext = {0x10000061, 0xf9004c01, 0xd65f03c0, 0xd2800000,
                                          0x94000010};
  for (std::vector<uint32_t> code : {start_context, fcontext}) {
    EXPECT_THAT(unwind(code), Is({0x1010, 0x110b}));
    code[2] = 0x94000010;  // After a call, the same instructions are an ordinary function's.
    EXPECT_THAT(unwind(code), Is({0x1010, 0x110b}, Stop::kNoUnwindInfo));
  }
}

TEST_F(KnownCode, AnSveFrameIsAsLargeAsTheSampledVectorsMakeIt) {
  constexpr unsigned kVg = 46;
  const std::string code = Instructions({
      0xa9bf7bfd,  // stp x29, x30, [sp, #-16]!
      0x043f57ff,  // addvl sp, sp, #-1
      0x94000001,  // bl
      0x043f503f,  // addvl sp, sp, #1
      0xa8c17bfd,  // ldp x29, x30, [sp], #16
      0xd65f03c0,  // ret
  });
  // sp + 16 + 8 * VG. The CFI describes only the body, as that of clang before 15 does.
  const Blob cfa = {DW_OP_breg31, 16, DW_OP_lit8, DW_OP_bregx, kVg, 0, DW_OP_mul, DW_OP_plus};
  const Cfi cfi = Cfi().Advance(8).CfaExpression(AsText(cfa)).SavedAt(kLinkRegister, -8);
  BuiltProcess process(arch::kArm64,
                       Around(code, arch::kArm64).Function(0x1100, 0x18, cfi).Build());
  for (const uint64_t granules : {2, 4, 8}) {
    const uint64_t words_at[] = {0, 2, 2 + granules, 2 + granules, 2, 0};
    for (uint64_t index = 0; index < std::size(words_at); ++index) {
      BuiltSample sample{
          .pc = 0x1100 + 4 * index,
          .registers = {{kVg, granules},
                        {kLinkRegister, index >= 2 && index <= 4 ? 0x110c : kCaller}},
          .stack = std::vector<uint64_t>(16, 0x1010)};
      if (words_at[index] > 0) sample.stack[words_at[index] - 1] = kCaller;
      EXPECT_THAT(process.Unwind(sample), Is({sample.pc, kCaller - 1})) << granules << " " << index;
    }
  }
  BuiltSample callee{.pc = 0x1010,
                     .registers = {{kLinkRegister, 0x110c}},
                     .stack = {0x1010, 0x1010, 0x1010, kCaller}};
  EXPECT_THAT(process.Unwind(callee), Is({0x1010, 0x110b}, Stop::kBadUnwindInfo));  // Without VG.
  callee.registers[kVg] = 2;
  EXPECT_THAT(process.Unwind(callee), Is({0x1010, 0x110b, kCaller - 1}));
}

TEST_F(KnownCode, Aarch64CfiThatLagsIsNotUsedAtAnIndirectTailCall) {
  // stp x29, x30, [sp, #-16]!; blr x0; ldp x29, x30, [sp], #16; br x1
  const std::string code = Instructions({0xa9bf7bfd, 0xd63f0000, 0xa8c17bfd, 0xd61f0020});
  const Cfi cfi = Cfi().Advance(4).CfaOffset(16).SavedAt(kLinkRegister, -8);
  BuiltProcess process(arch::kArm64, Around(code, arch::kArm64)
                                         .Function(0x1100, 0x10, cfi)
                                         .Code(kCaller - 4, Instructions({0xd63f0000}))
                                         .Build());
  EXPECT_THAT(
      process.Unwind({.pc = 0x110c, .registers = {{kLinkRegister, kCaller}}, .stack = {0, 0x1010}}),
      Is({0x110c, kCaller - 1}));
}

}  // namespace
}  // namespace unwindfs
