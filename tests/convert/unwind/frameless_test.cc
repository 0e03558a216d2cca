// JIT code that is sampled without a frame of its own, and return addresses of 0.
#include <gmock/gmock.h>

#include <vector>

#include "tests/support/built_process.h"
#include "tests/support/elf_builder.h"

namespace unwindfs {
namespace {

// A root with CFI calls `outer`, which calls `inner`. Those two are JIT code, with frames.
class Frameless : public testing::Test {
 protected:
  static constexpr uint64_t kLeaf = BuiltProcess::kJit + 0x100;
  static constexpr uint64_t kInInner = BuiltProcess::kJit + 0x234;
  static constexpr uint64_t kInOuter = BuiltProcess::kJit + 0x334;
  static constexpr uint64_t kAfterRootsCall = 0x1f10;
  static constexpr uint64_t kBottom = BuiltSample::kSp + 0x100;  // Inner's frame record.

  // `words` lie between the stack pointer and inner's frame, which has two more.
  BuiltChain Unwind(uint64_t pc, std::vector<uint64_t> words, uint64_t fp = kBottom) {
    const uint64_t sp = kBottom - 8 * (words.size() + 2);
    words.insert(words.end(), {1, 2, kBottom + 16, kInOuter, 0, kAfterRootsCall});
    return process_.Unwind({.pc = pc, .registers = {{6, fp}, {7, sp}}, .stack = words});
  }
  static auto Is(const std::vector<uint64_t>& frames, uint32_t inferred) {
    return testing::AllOf(testing::Field("frames", &BuiltChain::frames, frames),
                          testing::Field("inferred", &BuiltChain::inferred_frames, inferred));
  }
  static auto IsUnderInner(uint64_t pc, uint32_t inferred) {
    return Is({pc, kInInner - 1, kInOuter - 1, kAfterRootsCall - 1}, inferred);
  }

  BuiltProcess process_{arch::kAmd64, ElfBuilder()
                                          .Function(0x1000, 0x100)
                                          .Function(0x1f00, 0x100, Cfi().Undefined(16))
                                          .Code(kAfterRootsCall - 2, "\xff\xd0")
                                          .Build()};
};

TEST_F(Frameless, AStubHasItsReturnAddressOnTop) {
  // No call can be seen before it, so it could be a pointer to data.
  EXPECT_THAT(Unwind(kLeaf + 3, {kInInner}), IsUnderInner(kLeaf + 3, 3));
  EXPECT_THAT(Unwind(kLeaf + 3, {kInInner, 3}), IsUnderInner(kLeaf + 3, 3));
}

TEST_F(Frameless, APrologueIsInferredFromWhereItIs) {
  EXPECT_THAT(Unwind(kLeaf + 1, {kBottom, kInInner}), IsUnderInner(kLeaf + 1, 3));
  EXPECT_THAT(Unwind(kLeaf + 7, {1, 2, 3, kInInner}), IsUnderInner(kLeaf + 7, 3));
  EXPECT_THAT(Unwind(kLeaf + 12, {1, 2, kBottom, kInInner}), IsUnderInner(kLeaf + 12, 3));
  EXPECT_THAT(Unwind(kLeaf + 15, {1, 2, kBottom, kInInner}, kBottom - 48),
              IsUnderInner(kLeaf + 15, 3));
}

TEST_F(Frameless, WhatAnEarlierCallLeftInAFrameIsNoCaller) {
  const std::vector<uint64_t> in_inner = {kInInner, kInOuter - 1, kAfterRootsCall - 1};
  EXPECT_THAT(Unwind(kInInner, {1, kLeaf, 3, kLeaf}), Is(in_inner, 0));
  EXPECT_THAT(Unwind(kInInner, {kBottom, kLeaf}), Is(in_inner, 2));
}

TEST_F(Frameless, ZeroIsARootOnlyAtTheTopOfAStack) {
  EXPECT_EQ(process_.Unwind({.pc = 0x1010, .stack = {0, 7, 0x1f20}}).stop, Stop::kReachedRoot);
  EXPECT_EQ(process_.Unwind({.pc = 0x1010, .stack = {0, 7, kAfterRootsCall}}).stop,
            Stop::kBadUnwindInfo);
}

}  // namespace
}  // namespace unwindfs
