// Code without CFI. Each program is assembled here, and sampled at its labels.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "tests/support/built_process.h"
#include "tests/support/elf_builder.h"
#include "tests/support/files.h"
#include "tests/support/seeded_property.h"
#include "tests/support/shell.h"

namespace unwindfs {
namespace {

// The program's entry point is `start`, and nothing in it has CFI.
class Assembled {
 public:
  Assembled(const arch::Machine& machine, const std::string& source)
      : process_(machine, Assemble(machine, source)) {}

  uint64_t operator[](const std::string& label) const { return labels_.at(label); }
  BuiltChain Unwind(const BuiltSample& sample) { return process_.Unwind(sample); }

  // The leaf's label, and then those of the return addresses.
  testing::Matcher<BuiltChain> Is(const std::vector<std::string>& labels,
                                  Stop stop = Stop::kReachedRoot) const {
    std::vector<uint64_t> frames;
    frames.reserve(labels.size());
    for (const std::string& label : labels) frames.push_back((*this)[label] - !frames.empty());
    return testing::AllOf(testing::Field("frames", &BuiltChain::frames, frames),
                          testing::Field("stop", &BuiltChain::stop, stop));
  }

 private:
  std::string Assemble(const arch::Machine& machine, const std::string& source) {
    const TempDir directory;
    WriteFile(directory / "a.s", ".globl start\n" + source + "\n");
    std::istringstream symbols(ShellOrDie(
        fmt::format("cd {} && clang --target={}-linux-gnu -nostdlib -static -fuse-ld=lld a.s "
                    "-Wl,-e,start,-Ttext=0x1000,-N,--build-id=none -o a && nm a && "
                    "objcopy -I elf{}-little -O binary -j .text a text",
                    Quote(directory.path()), machine.name == "x86-64" ? "x86_64" : machine.name,
                    8 * machine.word_size)));
    for (std::string address, type, name; symbols >> address >> type >> name;) {
      labels_[name] = std::stoull(address, nullptr, 16);
    }
    return ElfBuilder(machine)
        .Code(0x1000, ReadFile(directory / "text"))
        .Entry(labels_.at("start"))
        .Build();
  }

  std::map<std::string, uint64_t> labels_;
  BuiltProcess process_;
};

class Analysis : public testing::Test {
 protected:
  static constexpr uint64_t kTop = BuiltSample::kSp;
  static constexpr uint64_t kData = 0x5ec2'e75e;
  static constexpr unsigned kLink = 30;

  void SetUp() override {
    REQUIRE_TOOL("clang");
    REQUIRE_TOOL("ld.lld");
  }

  // `start` calls f, which returns to in_start.
  static Assembled Amd64(const std::string& source) {
    return {arch::kAmd64, "start: call f; in_start: hlt; .p2align 4\n" + source};
  }
};

TEST_F(Analysis, FindsTheCallerAtEachInstructionOfAFrame) {
  Assembled code = Amd64(R"(
    f: push %rbx; a: push %r12; b: sub $24, %rsp; c: call leaf; d: add $24, %rsp
    e: pop %r12; g: pop %rbx; h: ret
    leaf: dec %rdi; jnz leaf; ret)");
  const std::map<std::string, size_t> words = {{"f", 0}, {"a", 1}, {"b", 2}, {"c", 5},
                                               {"d", 5}, {"e", 2}, {"g", 1}, {"h", 0}};
  for (const auto& [label, count] : words) {
    BuiltSample sample{.pc = code[label], .stack = std::vector<uint64_t>(count, code["d"])};
    sample.stack.push_back(code["in_start"]);
    EXPECT_THAT(code.Unwind(sample), code.Is({label, "in_start"})) << label;
  }
  const BuiltChain chain =
      code.Unwind({.pc = code["leaf"], .stack = {code["d"], 0, 0, 0, 0, 0, code["in_start"]}});
  EXPECT_THAT(chain, code.Is({"leaf", "d", "in_start"}));
  EXPECT_EQ(chain.analysed_frames, 2);
}

TEST_F(Analysis, RecoversTheRegistersThatARealignedCallerNeeds) {
  Assembled code = Amd64(R"(
    f: lea 8(%rsp), %r10; and $-64, %rsp; push -8(%r10); push %rbp; mov %rsp, %rbp; push %r10
    sub %rdi, %rsp; call g; in_f: mov -8(%rbp), %r10; leave; lea -8(%r10), %rsp; ret
    g: push %rbp; xor %ebp, %ebp; in_g: pop %rbp; ret)");
  EXPECT_THAT(code.Unwind({.pc = code["in_g"],
                           .stack = {kTop + 32, code["in_f"], kData, kTop + 64, kData, kData, kData,
                                     code["in_start"]}}),
              code.Is({"in_g", "in_f", "in_start"}));
}

TEST_F(Analysis, FollowsTailCalls) {
  Assembled code = Amd64(R"(
    f: push %rbx; in_f: pop %rbx; jmp g
    .p2align 4
    g: push %rbx; test %edi, %edi; jz 1f; in_g: pop %rbx; at_jump: jmp *%rax
    1: call *%rdx; pop %rbx; ret
    stub: jmp *64(%rip))");
  for (const std::string label : {"in_f", "in_g"}) {
    EXPECT_THAT(code.Unwind({.pc = code[label], .stack = {kData, code["in_start"]}}),
                code.Is({label, "in_start"}));
  }
  for (const std::string label : {"at_jump", "stub"}) {
    EXPECT_THAT(code.Unwind({.pc = code[label], .stack = {code["in_start"], kData}}),
                code.Is({label, "in_start"}));
  }
}

TEST_F(Analysis, DoesNotRunOnIntoTheNextFunction) {
  for (const std::string callee : {"die", "*%rax"}) {
    Assembled code = Amd64(fmt::format(R"(
      f: push %rbx; sub $16, %rsp; in_f: call {}
      next: ret
      die: jmp die)",
                                       callee));
    const std::vector<uint64_t> frame = {code["in_start"], kData, kData, code["in_start"]};
    const BuiltChain chain = code.Unwind({.pc = code["in_f"], .stack = frame});
    EXPECT_THAT(chain, code.Is({"in_f", "in_start"}));
    EXPECT_THAT(chain.reads, testing::ElementsAre(24));
    EXPECT_THAT(code.Unwind({.pc = code["die"],
                             .stack = {code["next"], kData, kData, kData, code["in_start"]}}),
                code.Is({"die", "next", "in_start"}));
  }
}

TEST_F(Analysis, ReadsSwitchesAndComputedGotos) {
  Assembled code = Amd64(R"(
    f: push %rbx; push %rbp; push %r12
    at_switch: lea table(%rip), %rcx; movslq (%rcx,%rdi,4), %rax; add %rcx, %rax; jmp *%rax
    handler: inc %rbx; mov (%rbp,%rbx,8), %rax; jmp *%rax
    done: pop %r12; pop %rbp; pop %rbx; ret
    table: .long handler - table, handler - table, done - table, done - table)");
  for (const std::string label : {"at_switch", "handler"}) {
    EXPECT_THAT(code.Unwind({.pc = code[label], .stack = {kData, kData, kData, code["in_start"]}}),
                code.Is({label, "in_start"}));
  }
}

// No path leads from a handler to a return, nor from the function's start to a handler.
TEST_F(Analysis, ReadsAComputedGotoWhoseHandlersAllEndInTheDispatch) {
  Assembled code = Amd64(R"(
    f: push %rbx; push %rbp; push %r12; mov %rdi, %rbx; jmp *(%rbx)
    halt: pop %r12; pop %rbp; pop %rbx; ret
    plain: inc %rdx; jmp *%rcx
    calling: inc %rbx; call *%rdx; in_calling: nop; jmp *%rcx
    last: mov 8(%rbx), %rax; at_last: jmp *%rax
    .p2align 4
    thunk: mov (%rdi), %rax; jmp *%rax
    .p2align 4
    leaf: ret)");
  // The top of the frame would pass for the return address of a function without one.
  const uint64_t old = code["in_calling"];
  for (const std::string label : {"plain", "calling", "in_calling", "last", "at_last"}) {
    EXPECT_THAT(code.Unwind({.pc = code[label], .stack = {old, old, old, code["in_start"]}}),
                code.Is({label, "in_start"}))
        << label;
  }
  for (const std::string label : {"thunk", "leaf"}) {
    EXPECT_THAT(code.Unwind({.pc = code[label], .stack = {old, old, old, old, code["in_start"]}}),
                code.Is({label, "in_calling", "in_start"}));
  }
}

TEST_F(Analysis, ReadsAColdPartFromTheFunctionThatJumpsToIt) {
  Assembled code = Amd64(R"(
    nop
    die: push %rbx; call *%rax
    cold: mov %rbx, %rdi; call *%rax; in_cold: mov %rax, %rbx; jmp loop
    fatal: call *%rax
    in_fatal: .fill 100000, 1, 0xcc; .p2align 4
    f: push %rbx; sub $16, %rsp
    loop: call *%rdx; in_f: test %eax, %eax; jz cold; js fatal; jmp loop)");
  const uint64_t old = code["in_f"];
  for (const std::string label : {"cold", "in_cold", "fatal"}) {
    EXPECT_THAT(code.Unwind({.pc = code[label], .stack = {old, old, old, code["in_start"]}}),
                code.Is({label, "in_start"}))
        << label;
  }
}

TEST_F(Analysis, TakesNoUnalignedFunctionForAColdPartBecauseOneJumpsBackToIt) {
  Assembled code = Amd64(R"(
    ret
    f: push %rbx; push %rbp; push %r12; test %edi, %edi; jnz busy; pop %r12; pop %rbp; pop %rbx; ret
    busy: call *%rdx
    loop: call *%rdx; in_f: jmp loop
    .fill 100000, 1, 0xcc
    cold: jmp loop)");
  const uint64_t old = code["in_f"];
  for (const std::string label : {"loop", "in_f"}) {
    EXPECT_THAT(code.Unwind({.pc = code[label], .stack = {old, old, old, code["in_start"]}}),
                code.Is({label, "in_start"}))
        << label;
  }
}

TEST_F(Analysis, I386KnowsThatACallThroughAPointerReturnedAStruct) {
  Assembled code(arch::kI386, R"(
    start: call f; in_start: hlt
    .p2align 4
    f: push %ebx; sub $36, %esp; push %eax; first: call *%edx; in_f: sub $4, %esp
    call *%edx; after_plain: call g; after_g: add $40, %esp; pop %ebx; ret
    g: sub $8, %esp; push %eax; in_g: call *%edx; add $8, %esp; ret
    leaf: ret $4
    wrapper: push %ebx; push %esi; sub $16, %esp; in_wrapper: call *%gs:0x10
    add $16, %esp; pop %esi; pop %ebx; ret)");
  std::vector<uint64_t> stack(11, kData);
  stack.push_back(code["in_start"]);
  EXPECT_THAT(code.Unwind({.pc = code["first"], .stack = stack}), code.Is({"first", "in_start"}));
  stack.insert(stack.begin(), code["in_f"]);
  EXPECT_THAT(code.Unwind({.pc = code["leaf"], .stack = stack}),
              code.Is({"leaf", "in_f", "in_start"}));
  stack[0] = code["after_g"];
  stack.insert(stack.begin(), 3, kData);
  EXPECT_THAT(code.Unwind({.pc = code["in_g"], .stack = stack}),
              code.Is({"in_g", "after_g", "in_start"}));
  // A system call needs no aligned stack, so this one only looks as if it popped.
  stack[6] = code["after_plain"];
  EXPECT_THAT(code.Unwind({.pc = code["in_wrapper"], .stack = stack}).frames,
              testing::ElementsAre(code["in_wrapper"], code["after_plain"] - 1));
}

TEST_F(Analysis, Aarch64HandlersLandingPadsAndThunks) {
  Assembled code(arch::kArm64, R"(
    start: bl f
    after_f: bl vm
    in_start: brk #0
    vm: stp x29, x30, [sp, #-32]!; str x19, [sp, #16]; mov x19, x0; br x1
    handler: ldr x1, [x19], #8; br x1
    f: stp x29, x30, [sp, #-32]!; str x19, [sp, #16]; blr x1; ldr x19, [sp, #16]
    ldp x29, x30, [sp], #32; ret
    pad: mov x19, x0; blr x1; in_pad: mov x0, x19; blr x2
    next: stp x29, x30, [sp, #-16]!; blr x1; ldp x29, x30, [sp], #16; ret
    thunk: ldr x1, [x0]; mov x16, x1; br x16
    ldp x29, x30, [sp], #16; ret)");
  EXPECT_THAT(code.Unwind({.pc = code["handler"],
                           .registers = {{kLink, code["in_pad"]}},
                           .stack = {kData, code["in_start"]}}),
              code.Is({"handler", "in_start"}));
  EXPECT_THAT(code.Unwind({.pc = code["pad"], .stack = {kData, code["after_f"]}}),
              code.Is({"pad", "after_f"}));
  EXPECT_THAT(code.Unwind({.pc = code["thunk"],
                           .registers = {{kLink, code["in_pad"]}},
                           .stack = {kData, code["after_f"]}}),
              code.Is({"thunk", "in_pad", "after_f"}));
}

TEST_F(Analysis, CountsNoTurnsOfALoopThatProbesTheStack) {
  Assembled code = Amd64(R"(
    f: lea -0x4000(%rsp), %r11
    1: sub $4096, %rsp; probe: orq $0, (%rsp); cmp %r11, %rsp; jne 1b
    add $0x4000, %rsp; ret)");
  BuiltSample sample{
      .pc = code["probe"], .registers = {{11, kTop - 0x3000}}, .stack = std::vector<uint64_t>(512)};
  sample.stack.push_back(code["in_start"]);
  EXPECT_THAT(code.Unwind(sample), code.Is({"probe", "in_start"}));
}

TEST_F(Analysis, AStepMustLandAfterACallThatCanHaveLedThere) {
  Assembled code = Amd64(R"(
    f: push %rax; call other; after_other: call *%rax; after_pointer: call leaf; after_leaf: nop
    no_call: pop %rax; ret
    other: ret
    leaf: ret)");
  const auto unwind = [&code](uint64_t top) {
    return code.Unwind({.pc = code["leaf"], .stack = {top, kData, code["in_start"]}});
  };
  for (const std::string label : {"after_leaf", "after_pointer"}) {
    EXPECT_THAT(unwind(code[label]), code.Is({"leaf", label, "in_start"}));
  }
  for (const uint64_t word :
       {code["after_other"], code["no_call"], BuiltProcess::kJit + 8, kData, uint64_t{0}}) {
    EXPECT_THAT(unwind(word), code.Is({"leaf"}, Stop::kNoUnwindInfo)) << word;
  }
}

TEST_F(Analysis, OnlyTheEntryPointsOwnCodeIsARoot) {
  Assembled code(arch::kAmd64, "start: call f; in_start: hlt; f: ret");
  EXPECT_THAT(code.Unwind({.pc = code["f"], .stack = {kData}}),
              code.Is({"f"}, Stop::kNoUnwindInfo));
  EXPECT_THAT(code.Unwind({.pc = code["f"], .registers = {{6, kTop}}, .stack = {0}}),
              code.Is({"f"}, Stop::kNoUnwindInfo));
  Assembled library(arch::kAmd64, "start: ret");
  EXPECT_THAT(library.Unwind({.pc = library["start"], .stack = {kData}}),
              library.Is({"start"}, Stop::kNoUnwindInfo));
}

TEST_F(Analysis, ACloneHasACallerOnlyInTheParent) {
  const auto with_number = [](int number) {
    return Amd64(fmt::format(R"(
      f: xor %eax, %eax; mov ${}, %al; syscall; both: test %eax, %eax; jnz 1f
      child: pop %rdi; call *%r9; in_child: mov $60, %eax; syscall; hlt
      1: ret
      thread: ret)",
                             number));
  };
  Assembled code = with_number(56);
  BuiltSample sample{.pc = code["both"], .registers = {{0, 77}}, .stack = {code["in_start"]}};
  EXPECT_THAT(code.Unwind(sample), code.Is({"both", "in_start"}));
  sample.registers[0] = 0;
  EXPECT_THAT(code.Unwind(sample), code.Is({"both"}));
  EXPECT_THAT(with_number(39).Unwind(sample), code.Is({"both", "in_start"}));
  EXPECT_THAT(code.Unwind({.pc = code["child"], .stack = {kData}}), code.Is({"child"}));
  EXPECT_THAT(code.Unwind({.pc = code["thread"], .stack = {code["in_child"], kData}}),
              code.Is({"thread", "in_child"}));
}

TEST_F(Analysis, I386KnowsThunksAndCalleesThatPop) {
  Assembled code(arch::kI386, R"(
    start: call f; in_start: hlt
    f: push %ebx; early: call thunk; call 1f; 1: pop %ecx; sub $4, %esp; push %eax; call g
    in_f: add $4, %esp; pop %ebx; ret
    thunk: mov (%esp), %ebx; ret
    g: ret $4)");
  EXPECT_THAT(code.Unwind({.pc = code["early"], .stack = {kData, code["in_start"]}}),
              code.Is({"early", "in_start"}));
  EXPECT_THAT(code.Unwind({.pc = code["g"],
                           .stack = {code["in_f"], kData, kData, kData, code["in_start"]}}),
              code.Is({"g", "in_f", "in_start"}));
}

TEST_F(Analysis, Aarch64) {
  Assembled code(arch::kArm64, R"(
    start: bl forever
    in_start: brk #0
    forever: stp x29, x30, [sp, #-32]!; mov x29, sp; str x19, [sp, #16]
    1: bl f
    in_forever: b 1b
    f: hint #25; sub sp, sp, #32
    early: stp x29, x30, [sp, #16]; add x29, sp, #16; sub sp, sp, x0; bl leaf
    in_f: sub sp, x29, #16; ldp x29, x30, [sp, #16]; add sp, sp, #32; .inst 0xd65f0bff
    leaf: subs x0, x0, #1; .inst 0xf8200041; b.ne leaf; ret)");
  const std::vector<uint64_t> stack = {kData, kData,           kTop + 32, code["in_forever"],
                                       kData, code["in_start"]};
  EXPECT_THAT(code.Unwind({.pc = code["leaf"],
                           .registers = {{kLink, code["in_f"]}, {29, kTop + 16}},
                           .stack = stack}),
              code.Is({"leaf", "in_f", "in_forever", "in_start"}));
  EXPECT_THAT(code.Unwind({.pc = code["in_forever"],
                           .registers = {{kLink, code["in_forever"]}, {29, kTop + 32}},
                           .stack = stack}),
              code.Is({"in_forever", "in_start"}));
  EXPECT_THAT(
      code.Unwind(
          {.pc = code["leaf"], .registers = {{kLink, code["in_forever"] + 4}}, .stack = stack}),
      code.Is({"leaf"}, Stop::kNoUnwindInfo));
}

// Whatever the code is, no word of the stack becomes a frame unless a call ends just before it.
TEST(AnalysisProperty, EachFrameFollowsACall) {
  CheckSeededProperty(30, [] {
    const arch::Machine& machine = *arch::Machines()[PickBelow(3)];
    const uint64_t likely[] = {0xd0ff'5350'5bc3'd0ff, 0xd65f'03c0'd63f'0000, 0xc35d'd0ff'e589'4855};
    std::vector<uint64_t> words(24);
    for (uint64_t& word : words) word = PickBelow(2) == 0 ? PickWord() : likely[PickBelow(3)];
    const Bytes text = BytesOf<uint64_t>(words);
    const arch::Code code([text](uint64_t address) {
      return address - 0x1000 < text.size() ? text.subspan(address - 0x1000) : Bytes();
    });
    BuiltProcess process(machine, ElfBuilder(machine).Code(0x1000, AsText(text)).Build());
    const auto address = [&] { return 0x1000 + PickBelow(text.size() / 2) * 2; };
    for (int round = 0; round < 10; ++round) {
      BuiltSample sample{.pc = address(), .registers = {{machine.register_count - 2, address()}}};
      for (int count = 0; count < 8; ++count) sample.stack.push_back(address());
      const BuiltChain chain = process.Unwind(sample);
      RC_ASSERT(chain.analysed_frames + 1 == chain.frames.size());
      for (size_t index = 1; index < chain.frames.size(); ++index) {
        RC_ASSERT(machine.follows_call(code, ElfAddr{chain.frames[index] + 1}));
      }
    }
  });
}

}  // namespace
}  // namespace unwindfs
