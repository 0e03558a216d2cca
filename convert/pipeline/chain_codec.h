// How the index stores what the unwinder found for one sample. This is a stored format.
//
// Chains that follow each other differ mostly near the leaf, so each list is written from the root
// end, and takes its first values from the same list of an earlier chain. Every number is an
// unsigned LEB128:
//
//   chain:  size | size | frames | reads       (the sizes are those of the two lists, in bytes)
//   frames: stop | JIT frames | [analysed frames | inferred frames] | list of addresses
//   reads:  list of the distances from each word read to the one read before it, or to offset 0
//   list:   count borrowed | if any, how many chains back the lender is | values...
//
// The two counts in brackets are there if 64 has been added to the stop.
// A value is its difference from the one before it in the same list's bytes, or from 0, with the
// sign in the lowest bit. A lender holds the last borrowed value itself, and may borrow the others.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/base/result.h"
#include "convert/unwind/unwinder.h"

namespace unwindfs::pipeline {

class ChainEncoder {
 public:
  // Chains are numbered from 0. Those of one thread are likely to be alike.
  void Add(const unwind::Unwound& chain, uint32_t tid);
  Bytes bytes() const { return out_; }
  Blob TakeBytes() { return std::move(out_); }

 private:
  // The last list written, from its root end, and which chain holds each value.
  struct History {
    std::vector<uint64_t> values;
    std::vector<uint32_t> holders;
  };
  struct Thread {
    History frames;
    History reads;
  };

  template <typename ValueAt>
  void AddList(size_t size, ValueAt value_at, History& history);

  Blob out_;
  ByteWriter sizes_;
  ByteWriter lists_;
  uint32_t count_ = 0;
  std::array<Thread, 64> threads_;  // By tid, modulo their number.
};

// The two lists of one chain.
struct EncodedChain {
  Bytes frames;
  Bytes reads;
};
Result<std::vector<EncodedChain>> SplitChains(Bytes chains);

class ChainDecoder {
 public:
  // The result is valid until the next call.
  Result<unwind::Unwound> Decode(std::span<const EncodedChain> chains, uint32_t number);

 private:
  bool DecodeList(std::span<const EncodedChain> chains, uint32_t number, Bytes EncodedChain::*list);

  std::vector<uint64_t> values_;
  std::vector<RuntimeAddr> frames_;
  std::vector<uint16_t> reads_;
};

}  // namespace unwindfs::pipeline
