#include "index/unwinding_codec.h"

#include "index/checksum.h"

namespace unwindfs::index {
namespace {

constexpr uint64_t kMaxListLength = 1 << 20;

void WriteBinaryUse(ByteWriter& out, const pipeline::BinaryUse& use) {
  WriteSized(out, use.identity.path);
  WriteSized(out, use.identity.build_id.bytes());
  out.U32(use.identity.major);
  out.U32(use.identity.minor);
  out.U64(use.identity.inode);
  out.U64(use.identity.generation);
  out.U8(static_cast<uint8_t>(use.verdict.status));
  WriteSized(out, use.verdict.build_id.bytes());
  WriteSized(out, use.verdict.found_path);
}

pipeline::BinaryUse ReadBinaryUse(Cursor& in) {
  return {.identity = {.path = ReadSizedText(in),
                       .build_id = BuildId(ReadSized(in)),
                       .major = in.U32(),
                       .minor = in.U32(),
                       .inode = in.U64(),
                       .generation = in.U64()},
          .verdict = {.status = static_cast<BinaryStatus>(in.U8()),
                      .build_id = BuildId(ReadSized(in)),
                      .found_path = ReadSizedText(in)}};
}

}  // namespace

UnwindingRef UnwindingRef::To(const pipeline::Unwinding& unwinding) {
  UnwindingRef ref{
      .digest = unwinding.digest, .chains = unwinding.chains, .binaries = unwinding.binaries};
  for (const std::vector<uint32_t>& numbers : unwinding.sample_chains) {
    ref.sample_chains.push_back(BytesOf<uint32_t>(numbers));
  }
  return ref;
}

pipeline::Unwinding UnwindingRef::Copy() const {
  pipeline::Unwinding copy{
      .digest = digest, .chains = {chains.begin(), chains.end()}, .binaries = binaries};
  for (const Bytes bytes : sample_chains) {
    std::vector<uint32_t>& numbers = copy.sample_chains.emplace_back(bytes.size() / 4);
    if (!numbers.empty()) std::memcpy(numbers.data(), bytes.data(), numbers.size() * 4);
  }
  return copy;
}

// This is stored, so what WriteUnwinding writes is part of the schema.
uint64_t UnwindingRef::Checksum() const {
  ByteWriter small;
  std::vector<Bytes> large;
  WriteUnwinding(small, *this, large);
  uint64_t checksum = index::Checksum(small.bytes());
  for (const Bytes bytes : large) checksum = index::Checksum(bytes, checksum);
  return checksum;
}

void WriteSized(ByteWriter& out, Bytes bytes) {
  out.U64(bytes.size());
  out.Append(bytes);
}

void WriteUnwinding(ByteWriter& out, const UnwindingRef& unwinding, std::vector<Bytes>& large) {
  for (const uint64_t word : unwinding.digest) out.U64(word);
  out.U64(unwinding.binaries.size());
  for (const pipeline::BinaryUse& use : unwinding.binaries) WriteBinaryUse(out, use);
  out.U64(unwinding.chains.size());
  large.push_back(unwinding.chains);
  out.U64(unwinding.sample_chains.size());
  for (const Bytes bytes : unwinding.sample_chains) {
    out.U64(bytes.size() / 4);
    large.push_back(bytes);
  }
}

Result<UnwindingRef> ReadUnwinding(Cursor& in) {
  UnwindingRef unwinding{.digest = {in.U64(), in.U64()}};
  const uint64_t binaries = in.U64();
  if (binaries > kMaxListLength) return Fail("more than {} binaries", kMaxListLength);
  while (unwinding.binaries.size() < binaries && in.ok()) {
    const pipeline::BinaryUse& use = unwinding.binaries.emplace_back(ReadBinaryUse(in));
    if (use.verdict.status > BinaryStatus::kChanged) return Fail("unknown status of a binary");
  }
  const uint64_t chain_bytes = in.U64();
  const Words counts = in.TakeWords(in.U64());
  if (counts.size() > kMaxListLength) return Fail("more than {} files", kMaxListLength);
  unwinding.chains = in.Take(chain_bytes);
  for (size_t i = 0; i < counts.size(); ++i) {
    unwinding.sample_chains.push_back(in.Take(in.Count(counts[i], 4) * 4));
  }
  if (!in.ok()) return in.Fail("callchains");
  return unwinding;
}

}  // namespace unwindfs::index
