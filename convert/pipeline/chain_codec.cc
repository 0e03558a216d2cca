#include "convert/pipeline/chain_codec.h"

#include "convert/base/cursor.h"

namespace unwindfs {
namespace {

// The size is written before it is known, in a form that is always this long.
constexpr size_t kSizeFieldLength = 3;

template <typename T>
void EncodeDifferences(std::span<const T> values, ByteWriter& out) {
  out.Varint(values.size());
  uint64_t previous = 0;
  for (const T value : values) {
    const uint64_t difference = static_cast<uint64_t>(value) - previous;
    out.Varint(difference << 1 ^ (0 - (difference >> 63)));
    previous = static_cast<uint64_t>(value);
  }
}

template <typename T>
void DecodeDifferences(Cursor& in, std::vector<T>& values) {
  values.resize(in.Count(in.Varint(), 1));
  uint64_t previous = 0;
  for (T& value : values) {
    const uint64_t coded = in.Varint();
    previous += coded >> 1 ^ (0 - (coded & 1));
    value = static_cast<T>(previous);
  }
}

Failure DamagedChains() {
  return Failure(Error{.kind = ErrorKind::kStale, .message = "its stored callchains are damaged"});
}

}  // namespace

void EncodeChain(const Unwound& chain, ByteWriter& out) {
  const size_t start = out.size();
  out.Zeros(kSizeFieldLength);
  out.Varint(static_cast<uint64_t>(chain.stop));
  out.Varint(chain.jit_frames);
  EncodeDifferences(chain.frames, out);
  EncodeDifferences(chain.reads, out);
  const size_t size = out.size() - start - kSizeFieldLength;
  CHECK(size >> 7 * kSizeFieldLength == 0);
  for (size_t i = 0; i < kSizeFieldLength; ++i) {
    const size_t more = i + 1 < kSizeFieldLength ? 0x80 : 0;
    out.Patch(start + i, static_cast<uint8_t>((size >> 7 * i & 0x7f) | more));
  }
}

Result<std::vector<Bytes>> SplitChains(Bytes chains) {
  std::vector<Bytes> split;
  Cursor in(chains);
  while (in.left() > 0) split.push_back(in.Take(in.Varint()));
  if (!in.ok()) return DamagedChains();
  return split;
}

Result<Unwound> ChainDecoder::Decode(Bytes chain) {
  Cursor in(chain);
  const uint64_t stop = in.Varint();
  const auto jit_frames = static_cast<uint32_t>(in.Varint());
  DecodeDifferences(in, frames_);
  DecodeDifferences(in, reads_);
  if (!in.ok() || stop >= kStopCount) return DamagedChains();
  return Unwound{.frames = frames_,
                 .reads = reads_,
                 .stop = static_cast<Stop>(stop),
                 .jit_frames = jit_frames};
}

}  // namespace unwindfs
