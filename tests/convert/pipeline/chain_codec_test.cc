#include "convert/pipeline/chain_codec.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;

// Indexes hold these bytes, so every release must read them so.
TEST(ChainCodec, ReadsTheStoredFormat) {
  // clang-format off
  const Blob stored = {6, 3,  0, 0, 0, 0x80, 0x40, 0x10,        0, 0x20, 0x0f,
                       7, 3,  2, 1, 1, 1, 0x80, 0x01, 0x01,     1, 1, 0x30};
  // clang-format on
  const std::vector<pipeline::EncodedChain> chains = OrDie(pipeline::SplitChains(stored));
  pipeline::ChainDecoder decoder;
  unwind::Unwound chain = OrDie(decoder.Decode(chains, 0));
  EXPECT_THAT(chain.frames, ElementsAre(RuntimeAddr{0x1008}, RuntimeAddr{0x1000}));
  EXPECT_THAT(chain.reads, ElementsAre(8, 24));
  chain = OrDie(decoder.Decode(chains, 1));
  EXPECT_THAT(chain.frames, ElementsAre(RuntimeAddr{0x3f}, RuntimeAddr{0x40}, RuntimeAddr{0x1000}));
  EXPECT_THAT(chain.reads, ElementsAre(24, 40));
  EXPECT_EQ(chain.stop, Stop::kNoBinary);
  EXPECT_EQ(chain.jit_frames, 1U);
}

struct Chain {
  std::vector<RuntimeAddr> frames;
  std::vector<uint16_t> reads;
};

template <typename T>
void ReturnAndCall(std::vector<T>& stack, std::mt19937_64& random) {
  stack.erase(stack.begin(), stack.begin() + std::min<ptrdiff_t>(random() % 4, stack.size()));
  for (uint64_t calls = random() % 4; calls > 0; --calls) {
    stack.insert(stack.begin(), static_cast<T>(random() >> random() % 64));
  }
}

std::vector<Chain> EncodeRandomChains(size_t count, pipeline::ChainEncoder& encoder) {
  std::mt19937_64 random(3);
  std::array<Chain, 3> threads;
  std::vector<Chain> chains;
  while (chains.size() < count) {
    const uint32_t tid = random() % threads.size();
    ReturnAndCall(threads[tid].frames, random);
    ReturnAndCall(threads[tid].reads, random);
    const Chain& chain = chains.emplace_back(threads[tid]);
    encoder.Add({.frames = chain.frames, .reads = chain.reads}, tid);
  }
  return chains;
}

TEST(ChainCodec, AnyChainCanBeDecodedAlone) {
  pipeline::ChainEncoder encoder;
  const std::vector<Chain> chains = EncodeRandomChains(3000, encoder);
  const std::vector<pipeline::EncodedChain> encoded = OrDie(pipeline::SplitChains(encoder.bytes()));
  ASSERT_EQ(encoded.size(), chains.size());
  for (uint32_t i = 0; i < chains.size(); ++i) {
    pipeline::ChainDecoder decoder;
    const unwind::Unwound chain = OrDie(decoder.Decode(encoded, i));
    ASSERT_THAT(chain.frames, ElementsAreArray(chains[i].frames));
    ASSERT_THAT(chain.reads, ElementsAreArray(chains[i].reads));
  }
}

TEST(ChainCodec, DamageIsNeverWorseThanAStaleError) {
  pipeline::ChainEncoder encoder;
  EncodeRandomChains(20, encoder);
  size_t refusals = 0;
  for (size_t at = 0; at < encoder.bytes().size(); ++at) {
    Blob bytes(encoder.bytes().begin(), encoder.bytes().end());
    bytes[at] ^= 0x85;
    const std::vector<pipeline::EncodedChain> chains =
        pipeline::SplitChains(bytes).value_or(std::vector<pipeline::EncodedChain>());
    for (uint32_t i = 0; i < chains.size(); ++i) {
      const Result<unwind::Unwound> chain = pipeline::ChainDecoder().Decode(chains, i);
      if (chain) continue;
      EXPECT_EQ(chain.error().kind, ErrorKind::kStale);
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 0U);
}

}  // namespace
}  // namespace unwindfs
