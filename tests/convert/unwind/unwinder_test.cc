#include "convert/unwind/unwinder.h"

#include <dwarf.h>
#include <gmock/gmock.h>

#include "tests/support/built_process.h"
#include "tests/support/elf_builder.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

using std::string_view_literals::operator""sv;
using testing::ElementsAre;

constexpr uint64_t kSp = BuiltSample::kSp;
constexpr uint64_t kJit = BuiltProcess::kJit;
constexpr uint64_t kSecret = 0x5ec2'e75e'c2e7;
constexpr unsigned kRbx = 3;
constexpr unsigned kRbp = 6;
constexpr unsigned kRsp = 7;
constexpr unsigned kRip = 16;
constexpr unsigned kX29 = 29;
constexpr unsigned kLr = 30;

// Functions are 0x100 bytes long. This one is the root, and has a call that returns to kInRoot.
constexpr uint64_t kRoot = 0x1f00;
constexpr uint64_t kInRoot = 0x1f10;

ElfBuilder WithRoot(const arch::Machine& machine = arch::kAmd64) {
  ElfBuilder elf(machine);
  elf.Function(kRoot, 0x100, Cfi().Undefined(machine.return_column));
  return machine.has_link_register() ? elf.Code(kInRoot - 4, "\1\0\0\x94"sv)
                                     : elf.Code(kInRoot - 5, "\xe8");
}

BuiltChain UnwindIn(const ElfBuilder& elf, const BuiltSample& sample,
                    const arch::Machine& machine = arch::kAmd64) {
  return BuiltProcess(machine, elf.Build()).Unwind(sample);
}

auto IsChain(const std::vector<uint64_t>& frames, Stop stop = Stop::kReachedRoot) {
  return testing::AllOf(testing::Field("frames", &BuiltChain::frames, frames),
                        testing::Field("stop", &BuiltChain::stop, stop));
}

std::string Ops(std::initializer_list<uint8_t> bytes) { return {bytes.begin(), bytes.end()}; }

TEST(Unwinder, GivesTheExactLeafAndTheByteBeforeEachReturnAddress) {
  const auto elf = WithRoot().Function(0x1000, 0x100).Function(0x1100, 0x100, Cfi().CfaOffset(24));
  EXPECT_THAT(UnwindIn(elf, {.pc = 0x1010, .stack = {0x1120, kSecret, kSecret, kInRoot}}),
              IsChain({0x1010, 0x111f, kInRoot - 1}));
}

TEST(Unwinder, UsesTheRuleOfTheCallerWhenACallIsItsLastInstruction) {
  const auto elf = WithRoot()
                       .Function(0x1000, 0x100)
                       .Function(0x1100, 0x100, Cfi().CfaOffset(16))
                       .Function(0x1200, 0x100);
  EXPECT_THAT(UnwindIn(elf, {.pc = 0x1010, .stack = {0x1200, 0x1050, kInRoot}}),
              IsChain({0x1010, 0x11ff, kInRoot - 1}));
}

TEST(Unwinder, DoesNotStretchARestoredRowOverTheEpilogueBeforeIt) {
  const auto elf = WithRoot().Function(0x1000, 0x100,
                                       Cfi()
                                           .Advance(1)
                                           .CfaOffset(16)
                                           .Advance(15)
                                           .Opcode(DW_CFA_remember_state)
                                           .CfaOffset(8)
                                           .Advance(16)
                                           .Opcode(DW_CFA_restore_state));
  BuiltProcess process(arch::kAmd64, elf.Build());
  EXPECT_THAT(process.Unwind({.pc = 0x1030, .stack = {kSecret, kInRoot}}),
              IsChain({0x1030, kInRoot - 1}));
  EXPECT_THAT(process.Unwind({.pc = 0x1018, .stack = {kInRoot, kSecret}}),
              IsChain({0x1018, kInRoot - 1}));
}

TEST(Unwinder, ReadsASavedRegisterOnlyWhenItIsNeeded) {
  const auto elf =
      WithRoot()
          .Function(0x1000, 0x100, Cfi().CfaOffset(24).SavedAt(kRbx, -16).SavedAt(kRbp, -24))
          .Function(0x1100, 0x100)
          .Function(0x1200, 0x100, Cfi().Cfa(kRbx, 8));
  const BuiltChain chain =
      UnwindIn(elf, {.pc = 0x1010, .stack = {kSecret, kSp + 40, 0x1110, 0x1210, kSecret, kInRoot}});
  EXPECT_THAT(chain, IsChain({0x1010, 0x110f, 0x120f, kInRoot - 1}));
  EXPECT_THAT(chain.reads, ElementsAre(16, 24, 8, 40));
}

TEST(Unwinder, FindsTheCfaInAnyRegister) {
  for (const arch::Machine& machine : {arch::kAmd64, arch::kI386, arch::kArm64}) {
    for (unsigned reg = 0; reg < machine.register_count; ++reg) {
      if (reg == machine.sp) continue;
      const auto elf = WithRoot(machine).Function(
          0x1000, 0x100,
          Cfi().Cfa(reg, machine.word_size).SavedAt(machine.return_column, -machine.word_size));
      EXPECT_THAT(
          UnwindIn(
              elf,
              {.pc = 0x1010, .registers = {{reg, kSp + machine.word_size}}, .stack = {0, kInRoot}},
              machine),
          IsChain({0x1010, kInRoot - 1}))
          << machine.elf_machine << " " << reg;
    }
  }
}

TEST(Unwinder, KeepsARegisterThatAnEpilogueHasPopped) {
  const auto elf = WithRoot()
                       .Function(0x1000, 0x100, Cfi().SavedAt(kRbp, -16))
                       .Function(0x1100, 0x100, Cfi().Cfa(kRbp, 16));
  EXPECT_THAT(
      UnwindIn(elf, {.pc = 0x1010, .registers = {{kRbp, kSp + 8}}, .stack = {0x1110, 0, kInRoot}}),
      IsChain({0x1010, 0x110f, kInRoot - 1}));
}

TEST(Unwinder, SkipsNoCallerInTheEpilogueOfARealignedFrame) {
  const auto elf =
      WithRoot()
          .Function(0x1000, 0x100, Cfi().Cfa(10, 0).SavedAtExpression(kRbp, Ops({DW_OP_breg6, 0})))
          .Function(0x1100, 0x200, Cfi().Cfa(kRbp, 16).SavedAt(kRbp, -16));
  EXPECT_THAT(UnwindIn(elf, {.pc = 0x1010,
                             .registers = {{kRbp, kSp + 8}, {10, kSp + 8}},
                             .stack = {0x1110, kSp + 24, 0x1210, 0, kInRoot}}),
              IsChain({0x1010, 0x110f, 0x120f, kInRoot - 1}));
}

TEST(Unwinder, FollowsAReturnAddressThatIsInARegister) {  // As in vfork.
  const auto elf = WithRoot().Function(0x1000, 0x100, Cfi().CfaOffset(0).InRegister(kRip, 5));
  EXPECT_THAT(UnwindIn(elf, {.pc = 0x1010, .registers = {{5, kInRoot}}, .stack = {0}}),
              IsChain({0x1010, kInRoot - 1}));
}

TEST(Unwinder, NamesEachReasonToStop) {
  const auto elf = WithRoot().Function(0x1000, 0x100).Function(0x1100, 0x100, Cfi().CfaOffset(0));
  BuiltProcess process(arch::kAmd64, elf.Build());
  EXPECT_THAT(process.Unwind({.pc = 0x1010, .stack = {0x1020}}),
              IsChain({0x1010, 0x101f}, Stop::kStackCopyExhausted));
  EXPECT_THAT(process.Unwind({.pc = 0x1010, .stack = {kSecret}}),
              IsChain({0x1010}, Stop::kLeftCode));
  EXPECT_THAT(process.Unwind({.pc = 0x1010, .stack = {0}}), IsChain({0x1010}, Stop::kReachedRoot));
  EXPECT_THAT(process.Unwind({.pc = 0x1010}), IsChain({0x1010}, Stop::kNoUserStack));
  EXPECT_THAT(process.Unwind({.pc = 0x9999, .stack = {kInRoot}}),
              IsChain({0x9999}, Stop::kLeftCode));
  EXPECT_THAT(process.Unwind({.pc = 0x1110, .stack = {kInRoot}}),
              IsChain({0x1110}, Stop::kBadUnwindInfo));
  EXPECT_THAT(process.Unwind({.pc = BuiltProcess::kVdso, .stack = {kInRoot}}),
              IsChain({BuiltProcess::kVdso}, Stop::kNoBinary));
  EXPECT_THAT(process.Unwind({.pc = 0x1010, .stack = {0x1020, 0x1030, kInRoot}, .max_frames = 2}),
              IsChain({0x1010, 0x101f}, Stop::kRecordFull));
}

TEST(Unwinder, DoesNotFollowTheFramePointerOutOfABinaryWithoutCfi) {
  EXPECT_THAT(
      UnwindIn(WithRoot(), {.pc = 0x1010, .registers = {{kRbp, kSp}}, .stack = {kInRoot, kInRoot}}),
      IsChain({0x1010}, Stop::kNoUnwindInfo));
}

TEST(Unwinder, DoesNotUseABinaryOfAnotherMachine) {
  EXPECT_THAT(
      UnwindIn(WithRoot(arch::kI386).Function(0x1000, 0x100), {.pc = 0x1010, .stack = {kInRoot}}),
      IsChain({0x1010}, Stop::kNoBinary));
}

TEST(Unwinder, TakesAnEntryPointWithoutCfiForARoot) {
  EXPECT_THAT(UnwindIn(WithRoot()
                           .Function(0x1000, 0x100)
                           .Entry(0x1100)
                           .Code(0x1100, "\x31\xed\x48\x89\xe7\x90\xff\xd0"),
                       {.pc = 0x1010, .stack = {0x1108, kInRoot}}),
              IsChain({0x1010, 0x1107}));
}

TEST(Unwinder, HasNoLimitOfItsOwnOnDepth) {
  BuiltSample sample{
      .pc = 0x1010, .stack = std::vector<uint64_t>(8000, 0x1020), .max_frames = 8100};
  sample.stack.push_back(kInRoot);
  const BuiltChain chain = UnwindIn(WithRoot().Function(0x1000, 0x100), sample);
  EXPECT_EQ(chain.frames.size(), 8002);
  EXPECT_EQ(chain.stop, Stop::kReachedRoot);
}

TEST(Unwinder, IgnoresTheDebugFrameEntryOfADiscardedFunction) {
  const auto elf = WithRoot()
                       .Function(0, 0x1800, Cfi().CfaOffset(16), {.in_debug_frame = true})
                       .Function(0x1000, 0x100, Cfi(), {.in_debug_frame = true});
  EXPECT_THAT(UnwindIn(elf, {.pc = 0x1010, .stack = {kInRoot, 0x1050}}),
              IsChain({0x1010, kInRoot - 1}));
  EXPECT_THAT(UnwindIn(elf, {.pc = 0x1110, .stack = {0, kInRoot}}),
              IsChain({0x1110}, Stop::kNoUnwindInfo));
}

TEST(Unwinder, KeepsOnlyTheLeafOnOtherArchitectures) {
  cfi::BinaryStore binaries({}, {});
  const std::string values = Pack().Words({1, 2, 0x1234}).str();
  const struct {
    const char* arch;
    uint64_t abi;
    unsigned pc;
  } cases[] = {{"ppc64le", perf::kAbi64, 32},
               {"armv7l", perf::kAbi32, 15},
               {"s390x", perf::kAbi64, 33},
               {"aarch64", perf::kAbi32, 32}};
  for (const auto& one : cases) {
    unwind::Unwinder unwinder(one.arch, binaries);
    const unwind::Unwound unwound = unwinder.Unwind(
        {one.abi, 3 | uint64_t{1} << one.pc, Words(AsBytes(values))}, AsBytes(values), {}, 9);
    EXPECT_THAT(unwound.frames, ElementsAre(RuntimeAddr{0x1234})) << one.arch;
    EXPECT_EQ(unwound.stop, Stop::kUnsupportedArch);
  }
}

// Each expression must come to 16, the frame's size.
TEST(Expression, EvaluatesEveryOperationThatCfiMayUse) {
  const std::vector<std::string> sizes = {
      Ops({DW_OP_lit20, DW_OP_lit4, DW_OP_minus}),
      Ops({DW_OP_lit2, DW_OP_lit8, DW_OP_mul}),
      Ops({DW_OP_const1s, 0xe0, DW_OP_consts, 0x7e, DW_OP_div}),
      Ops({DW_OP_const2u, 116, 0, DW_OP_lit25, DW_OP_mod}),
      Ops({DW_OP_lit24, DW_OP_lit17, DW_OP_and, DW_OP_lit1, DW_OP_or, DW_OP_lit1, DW_OP_xor}),
      Ops({DW_OP_lit1, DW_OP_lit5, DW_OP_shl, DW_OP_lit1, DW_OP_shr}),
      Ops({DW_OP_const1s, 0xc0, DW_OP_lit2, DW_OP_shra, DW_OP_abs}),
      Ops({DW_OP_lit17, DW_OP_neg, DW_OP_not}),
      Ops({DW_OP_lit8, DW_OP_dup, DW_OP_plus, DW_OP_nop}),
      Ops({DW_OP_lit4, DW_OP_lit20, DW_OP_swap, DW_OP_minus}),
      Ops({DW_OP_lit1, DW_OP_lit14, DW_OP_over, DW_OP_plus, DW_OP_plus}),
      Ops({DW_OP_lit5, DW_OP_lit6, DW_OP_pick, 1, DW_OP_plus, DW_OP_plus}),
      Ops({DW_OP_lit4, DW_OP_lit9, DW_OP_lit20, DW_OP_rot, DW_OP_drop, DW_OP_minus}),
      Ops({DW_OP_const1s, 0xff, DW_OP_lit0, DW_OP_lt, DW_OP_plus_uconst, 15}),
      Ops({DW_OP_lit1, DW_OP_lit1, DW_OP_le, DW_OP_lit0, DW_OP_gt, DW_OP_lit1, DW_OP_ge, DW_OP_lit1,
           DW_OP_eq, DW_OP_lit0, DW_OP_ne, DW_OP_lit4, DW_OP_shl}),
      Ops({DW_OP_lit16, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_neg, DW_OP_skip, 1, 0, DW_OP_neg}),
      Ops({DW_OP_lit19, DW_OP_lit1, DW_OP_minus, DW_OP_dup, DW_OP_lit16, DW_OP_ne, DW_OP_bra, 0xf8,
           0xff}),
      Ops({DW_OP_breg7, 0, DW_OP_deref_size, 1}),
      Ops({DW_OP_bregx, 7, 0, DW_OP_deref, DW_OP_lit31, DW_OP_and}),
      Ops({DW_OP_breg16, 0, DW_OP_lit31, DW_OP_and}),
  };
  for (size_t index = 0; index < sizes.size(); ++index) {
    const auto elf = WithRoot().Function(
        0x1000, 0x100, Cfi().CfaExpression(sizes[index] + Ops({DW_OP_breg7, 0, DW_OP_plus})));
    EXPECT_THAT(UnwindIn(elf, {.pc = 0x1010, .stack = {0x7710, kInRoot}}),
                IsChain({0x1010, kInRoot - 1}))
        << index;
  }
}

TEST(Expression, StopsAtOneThatCannotBeEvaluated) {
  for (const std::string& expression :
       {Ops({DW_OP_plus}), Ops({DW_OP_skip, 0xfd, 0xff}), Ops({DW_OP_lit1, DW_OP_lit0, DW_OP_div}),
        Ops({DW_OP_lit1, DW_OP_skip, 0xfc, 0xff}), Ops({DW_OP_breg31, 0}),
        Ops({DW_OP_lit1, DW_OP_pick, 9}), Ops({DW_OP_lit1, DW_OP_lit1, DW_OP_xderef})}) {
    EXPECT_THAT(UnwindIn(WithRoot().Function(0x1000, 0x100, Cfi().CfaExpression(expression)),
                         {.pc = 0x1010, .stack = {kInRoot}}),
                IsChain({0x1010}, Stop::kBadUnwindInfo));
  }
}

TEST(SignalFrame, GivesTheInterruptedAddressExactly) {
  const auto elf = WithRoot()
                       .Function(0x1000, 0x100)
                       .Function(0x1100, 0x100,
                                 Cfi()
                                     .CfaExpression(Ops({DW_OP_breg7, 0, DW_OP_deref}))
                                     .SavedAtExpression(kRsp, Ops({DW_OP_breg7, 0}))
                                     .SavedAtExpression(kRip, Ops({DW_OP_breg7, 8})),
                                 {.is_signal_frame = true})
                       .Function(0x1200, 0x100);
  EXPECT_THAT(UnwindIn(elf, {.pc = 0x1010, .stack = {0x1101, kSp + 32, 0x1200, 0, kInRoot}}),
              IsChain({0x1010, 0x1100, 0x1200, kInRoot - 1}));
}

TEST(SignalFrame, IsFoundWhenItsCfiStartsAtTheReturnAddress) {
  const auto elf =
      WithRoot().Function(0x1000, 0x100).Function(0x1180, 0x10, Cfi(), {.is_signal_frame = true});
  EXPECT_THAT(UnwindIn(elf, {.pc = 0x1010, .stack = {0x1180, kRoot}}),
              IsChain({0x1010, 0x117f, kRoot}));
}

TEST(SignalFrame, IsRecognizedWithoutCfi) {
  const auto elf =
      WithRoot().Function(0x1000, 0x100).Code(0x1180, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv);
  std::vector<uint64_t> stack(40);
  stack[0] = 0x1180;
  stack[1 + 5 + 15] = kSp + 39 * 8;  // REG_RSP and REG_RIP of the ucontext_t.
  stack[1 + 5 + 16] = 0x1020;
  stack[39] = kInRoot;
  EXPECT_THAT(UnwindIn(elf, {.pc = 0x1010, .stack = stack}),
              IsChain({0x1010, 0x117f, 0x1020, kInRoot - 1}));
}

TEST(Jit, FollowsFramePointersAndReturnsToCfi) {
  const auto elf = WithRoot().Function(0x1000, 0x100, Cfi().CfaOffset(16)).Code(0x100e, "\xff\xd0");
  const BuiltChain chain =
      UnwindIn(elf, {.pc = kJit,
                     .registers = {{kRbp, kSp + 8}},
                     .stack = {kSecret, kSp + 24, kJit + 9, 0, 0x1010, kSecret, kInRoot}});
  EXPECT_THAT(chain, IsChain({kJit, kJit + 8, 0x100f, kInRoot - 1}));
  EXPECT_EQ(chain.jit_frames, 2);
}

TEST(Jit, StopsAtAnImplausibleFramePointer) {
  BuiltProcess process(arch::kAmd64, WithRoot().Build());
  for (const uint64_t fp : {uint64_t{0}, kSp - 8, kSp + 1, kSecret + 1, kSp, kSp + 8}) {
    // The last two lead to a secret, and to code that is not after a call.
    EXPECT_THAT(process.Unwind(
                    {.pc = kJit, .registers = {{kRbp, fp}}, .stack = {0, kSecret, kRoot + 0x40}}),
                IsChain({kJit}, Stop::kNoUnwindInfo))
        << fp;
  }
}

TEST(Jit, ForgetsTheRegistersThatItMayHaveChanged) {
  const auto elf = WithRoot().Function(0x1000, 0x100, Cfi().Cfa(kRbx, 8)).Code(0x100e, "\xff\xd0");
  EXPECT_THAT(UnwindIn(elf, {.pc = kJit,
                             .registers = {{kRbp, kSp}, {kRbx, kSp + 16}},
                             .stack = {0, 0x1010, kInRoot}}),
              IsChain({kJit, 0x100f}, Stop::kBadUnwindInfo));
}

TEST(I386, LeavesASystemCallWithoutTheImageOfTheVdso) {
  BuiltProcess process(arch::kI386, WithRoot(arch::kI386).Build());
  constexpr uint64_t kPc = BuiltProcess::kVdso + 0x500;
  EXPECT_THAT(
      process.Unwind({.pc = kPc, .registers = {{1, 11}, {2, 22}}, .stack = {0, 22, 11, kInRoot}}),
      IsChain({kPc, kInRoot - 1}));
  EXPECT_THAT(
      process.Unwind({.pc = kPc, .registers = {{1, 11}, {2, 33}}, .stack = {0, 22, 11, kInRoot}}),
      IsChain({kPc}, Stop::kNoBinary));
}

Cfi FrameRecordAt(int64_t size) {
  return Cfi().CfaOffset(size).SavedAt(kX29, -size).SavedAt(kLr, 8 - size);
}

TEST(Aarch64, TakesALeafsCallerFromTheLinkRegister) {
  const auto elf =
      WithRoot(arch::kArm64).Function(0x1000, 0x100).Function(0x1100, 0x100, FrameRecordAt(16));
  EXPECT_THAT(UnwindIn(elf, {.pc = 0x1010, .registers = {{kLr, 0x1110}}, .stack = {0, kInRoot}},
                       arch::kArm64),
              IsChain({0x1010, 0x110f, kInRoot - 1}));
}

TEST(Aarch64, UsesTheLinkRegisterOnlyOnce) {
  const auto elf = WithRoot(arch::kArm64)
                       .Function(0x1000, 0x100, Cfi().CfaOffset(16))
                       .Function(0x1100, 0x100, FrameRecordAt(16));
  EXPECT_THAT(UnwindIn(elf, {.pc = 0x1010, .registers = {{kLr, 0x1020}}, .stack = {0, 0, 0, 0}},
                       arch::kArm64),
              IsChain({0x1010, 0x101f}, Stop::kBadUnwindInfo));
  EXPECT_THAT(
      UnwindIn(elf, {.pc = 0x1110, .registers = {{kLr, kInRoot}}, .stack = {0, 0x1020, 0, 0}},
               arch::kArm64),
      IsChain({0x1110, 0x101f}, Stop::kBadUnwindInfo));
}

// The function at 0x1000 is as clang 14 compiles one, and its caller depends on x29.
TEST(Aarch64, IsRightAtEveryInstructionOfAFunctionWhoseCfiIsRightOnlyAtCalls) {
  const std::vector<uint32_t> code = {
      0xd100c3ff,  // sub sp, sp, #48
      0xa9017bfd,  // stp x29, x30, [sp, #16]
      0x910043fd,  // add x29, sp, #16
      0xa9024ff4,  // stp x20, x19, [sp, #32]
      0x94000001,  // bl
      0xa9417bfd,  // ldp x29, x30, [sp, #16]
      0xa9424ff4,  // ldp x20, x19, [sp, #32]
      0x9100c3ff,  // add sp, sp, #48
      0xd65f03c0,  // ret
  };
  const auto elf =
      WithRoot(arch::kArm64)
          .Function(0x1000, 0x100,
                    Cfi().Advance(16).Cfa(kX29, 32).SavedAt(kX29, -32).SavedAt(kLr, -24))
          .Function(0x1100, 0x100, Cfi().Cfa(kX29, 16).SavedAt(kX29, -16).SavedAt(kLr, -8))
          .Code(0x1000, AsText(BytesOf(std::span(code))));
  BuiltProcess process(arch::kArm64, elf.Build());
  constexpr uint64_t kCallersRecord = kSp + 48;
  for (uint64_t index = 0; index < code.size(); ++index) {
    BuiltSample sample{.pc = 0x1000 + 4 * index,
                       .registers = {{kX29, index >= 3 && index <= 5 ? kSp + 16 : kCallersRecord},
                                     {kLr, index == 5 ? 0x1014 : 0x1110}},
                       .stack = {0, 0, kCallersRecord, 0x1110, 0, 0, 0, kInRoot}};
    if (index == 0 || index == 8) {
      sample.registers[31] = kCallersRecord;
      sample.stack = {0, kInRoot};
    }
    EXPECT_THAT(process.Unwind(sample), IsChain({sample.pc, 0x110f, kInRoot - 1})) << index;
  }
}

TEST(Aarch64, StripsPointerAuthentication) {
  for (const bool in_debug_frame : {false, true}) {
    const auto elf =
        WithRoot(arch::kArm64)
            .Function(0x1000, 0x100, Cfi().Opcode(DW_CFA_AARCH64_negate_ra_state),
                      {.in_debug_frame = in_debug_frame})
            .Function(0x1100, 0x100, FrameRecordAt(16).Opcode(DW_CFA_AARCH64_negate_ra_state),
                      {.in_debug_frame = in_debug_frame});
    // The signature is wider on a kernel with 39-bit addresses.
    EXPECT_THAT(UnwindIn(elf,
                         {.pc = 0x1010,
                          .registers = {{kLr, 0x002a'0000'0000'1110}},
                          .stack = {0, 0x0071'5a80'0000'0000 + kInRoot}},
                         arch::kArm64),
                IsChain({0x1010, 0x110f, kInRoot - 1}))
        << in_debug_frame;
  }
}

TEST(Aarch64, UnwindsThroughASignalIntoALeaf) {
  const auto elf =
      WithRoot(arch::kArm64).Function(0x1000, 0x100).Code(0x1180, "\x68\x11\x80\xd2\x01\0\0\xd4"sv);
  std::vector<uint64_t> stack(80);
  constexpr size_t kRegs = (128 + 176 + 8) / 8;
  stack[kRegs + kLr] = kInRoot;
  stack[kRegs + 31] = kSp + 79 * 8;
  stack[kRegs + 32] = 0x1020;
  EXPECT_THAT(
      UnwindIn(elf, {.pc = 0x1010, .registers = {{kLr, 0x1180}}, .stack = stack}, arch::kArm64),
      IsChain({0x1010, 0x117f, 0x1020, kInRoot - 1}));
}

TEST(Aarch64, FindsTheStackPointerAgainAfterJitCode) {
  const auto elf = WithRoot(arch::kArm64)
                       .Function(0x1000, 0x100, FrameRecordAt(32))
                       .Code(0x100c, "\0\0\x3f\xd6"sv);
  EXPECT_THAT(UnwindIn(elf,
                       {.pc = kJit,
                        .registers = {{kX29, kSp}},
                        .stack = {kSp + 32, 0x1010, 0, 0x1050, 0, kInRoot}},
                       arch::kArm64),
              IsChain({kJit, 0x100f, kInRoot - 1}));
}

}  // namespace
}  // namespace unwindfs
