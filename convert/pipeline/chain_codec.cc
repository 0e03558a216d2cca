#include "convert/pipeline/chain_codec.h"

#include <algorithm>
#include <optional>

#include <utility>
#include "convert/base/cursor.h"

namespace unwindfs::pipeline {
namespace {

// More than a record can have frames, or a stack words.
constexpr uint64_t kLongestList = 1 << 20;
constexpr uint64_t kHasMoreCounts = 64;

uint64_t FoldSign(uint64_t difference) { return difference << 1 ^ (0 - (difference >> 63)); }
uint64_t UnfoldSign(uint64_t folded) { return folded >> 1 ^ (0 - (folded & 1)); }

Failure DamagedChains() {
  return Failure(Error{.kind = ErrorKind::kStale, .message = "its stored callchains are damaged"});
}

// What comes before the list of addresses. Nothing if it is damaged.
std::optional<unwind::Unwound> TakeChainHead(Cursor& in) {
  const uint64_t first = in.Varint();
  const uint64_t stop = first & ~kHasMoreCounts;
  unwind::Unwound head{.stop = static_cast<Stop>(stop),
                       .jit_frames = static_cast<uint32_t>(in.Varint())};
  if (first != stop) {
    head.analysed_frames = static_cast<uint32_t>(in.Varint());
    head.inferred_frames = static_cast<uint32_t>(in.Varint());
  }
  return stop < kStopCount ? std::optional(head) : std::nullopt;
}

}  // namespace

template <typename ValueAt>
void ChainEncoder::AddList(size_t size, ValueAt value_at, History& history) {
  size_t borrowed = 0;
  const size_t comparable = std::min(size, history.values.size());
  while (borrowed < comparable && history.values[borrowed] == value_at(borrowed)) ++borrowed;
  lists_.Varint(borrowed);
  if (borrowed > 0) lists_.Varint(count_ - history.holders[borrowed - 1]);

  history.values.resize(size);
  history.holders.resize(size);
  uint64_t previous = 0;
  std::fill(history.holders.begin() + static_cast<ptrdiff_t>(borrowed), history.holders.end(),
            count_);
  lists_.Varints(size - borrowed, [&, values = history.values.data()](size_t i) {
    const uint64_t value = values[borrowed + i] = value_at(borrowed + i);
    return FoldSign(value - std::exchange(previous, value));
  });
}

void ChainEncoder::Add(const unwind::Unwound& chain, uint32_t tid) {
  Thread& thread = threads_[tid % threads_.size()];
  lists_.Clear();
  const bool has_more = chain.analysed_frames > 0 || chain.inferred_frames > 0;
  lists_.Varint(static_cast<uint64_t>(chain.stop) + (has_more ? kHasMoreCounts : 0));
  lists_.Varint(chain.jit_frames);
  if (has_more) {
    lists_.Varint(chain.analysed_frames);
    lists_.Varint(chain.inferred_frames);
  }
  const auto frame_at = [frames = chain.frames](size_t depth) {
    return Raw(frames[frames.size() - 1 - depth]);
  };
  AddList(chain.frames.size(), frame_at, thread.frames);
  const size_t frames_size = lists_.size();
  const auto distance_at = [reads = chain.reads](size_t depth) {
    const size_t i = reads.size() - 1 - depth;
    return uint64_t{reads[i]} - (i > 0 ? reads[i - 1] : 0);
  };
  AddList(chain.reads.size(), distance_at, thread.reads);

  sizes_.Clear();
  sizes_.Varint(frames_size);
  sizes_.Varint(lists_.size() - frames_size);
  for (const Bytes part : {sizes_.bytes(), lists_.bytes()})
    out_.insert(out_.end(), part.begin(), part.end());
  ++count_;
}

Result<std::vector<EncodedChain>> SplitChains(Bytes chains) {
  std::vector<EncodedChain> split;
  Cursor in(chains);
  while (in.left() > 0) {
    const uint64_t frames_size = in.Varint();
    const uint64_t reads_size = in.Varint();
    split.push_back({.frames = in.Take(frames_size), .reads = in.Take(reads_size)});
  }
  if (!in.ok()) return DamagedChains();
  return split;
}

// Fills values_, root end first.
bool ChainDecoder::DecodeList(std::span<const EncodedChain> chains, uint32_t number,
                              Bytes EncodedChain::*list) {
  // How many values, from the root, are still missing. At first that is not known.
  uint64_t wanted = UINT64_MAX;
  do {
    Cursor in(chains[number].*list);
    if (list == &EncodedChain::frames) TakeChainHead(in);
    const uint64_t borrowed = in.Varint();
    const uint64_t distance = borrowed > 0 ? in.Varint() : 0;
    if (borrowed >= std::min(wanted, kLongestList) || distance > number) return false;
    uint64_t value = 0;
    if (wanted == UINT64_MAX) {
      values_.resize(borrowed);
      while (in.left() > 0) values_.push_back(value += UnfoldSign(in.Varint()));
    } else {
      for (size_t i = borrowed; i < wanted; ++i) values_[i] = value += UnfoldSign(in.Varint());
    }
    if (!in.ok()) return false;
    wanted = borrowed;
    number -= distance;
  } while (wanted > 0);
  return true;
}

Result<unwind::Unwound> ChainDecoder::Decode(std::span<const EncodedChain> chains,
                                             uint32_t number) {
  if (number >= chains.size()) return DamagedChains();
  Cursor head(chains[number].frames);
  std::optional<unwind::Unwound> chain = TakeChainHead(head);
  if (!chain || !DecodeList(chains, number, &EncodedChain::frames) ||
      (chain->inferred_frames > 0 && chain->inferred_frames >= values_.size())) {
    return DamagedChains();
  }
  frames_.resize(values_.size());
  std::transform(values_.rbegin(), values_.rend(), frames_.begin(),
                 [](uint64_t value) { return RuntimeAddr{value}; });

  if (!DecodeList(chains, number, &EncodedChain::reads)) return DamagedChains();
  reads_.resize(values_.size());
  uint64_t offset = 0;
  for (size_t i = 0; i < reads_.size(); ++i) {
    reads_[i] = static_cast<uint16_t>(offset += values_[values_.size() - 1 - i]);
  }
  chain->frames = frames_;
  chain->reads = reads_;
  return *chain;
}

}  // namespace unwindfs::pipeline
