// An Unwinding as bytes, and one that borrows its large parts, so that megabytes of callchains go
// from a worker's reply into SQLite without a copy between.
#pragma once

#include <string_view>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"
#include "convert/pipeline/unwinding.h"

namespace unwindfs::index {

struct UnwindingRef {
  pipeline::Digest digest{};
  Bytes chains;
  std::vector<Bytes> sample_chains;  // Each is an array of u32.
  std::vector<pipeline::BinaryUse> binaries;

  static UnwindingRef To(const pipeline::Unwinding& unwinding);
  pipeline::Unwinding Copy() const;
  uint64_t Checksum() const;
};

// A length, then the bytes.
void WriteSized(ByteWriter& out, Bytes bytes);
inline void WriteSized(ByteWriter& out, std::string_view text) { WriteSized(out, AsBytes(text)); }
inline Bytes ReadSized(Cursor& in) { return in.Take(in.U64()); }
inline std::string ReadSizedText(Cursor& in) { return std::string(AsText(ReadSized(in))); }

// All but the contents of the large parts, which are appended to `large` to be sent after it.
void WriteUnwinding(ByteWriter& out, const UnwindingRef& unwinding, std::vector<Bytes>& large);
// Trusts nothing.
Result<UnwindingRef> ReadUnwinding(Cursor& in);

}  // namespace unwindfs::index
