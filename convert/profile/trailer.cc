#include "convert/profile/trailer.h"

#include <unistd.h>
#include <zstd.h>

#include <algorithm>

#include <array>
#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"
#include "convert/base/file_io.h"
#include "convert/base/proto.h"
#include "convert/perfdata/file_header.h"
#include "convert/perfdata/record_frame.h"

namespace unwindfs::profile {
namespace {

constexpr size_t kHeadBytes = 72;
constexpr size_t kBytesInARecord = 32 << 10;
constexpr uint32_t kHasNames = 1;
constexpr uint32_t kIsAnonymous = 2;

struct TrailerBody {
  Report report;
  EncodedNames names;
  std::vector<WindowId> windows;
};
UNWINDFS_FIELDS(TrailerBody, report, names, windows)

struct BodySizes {
  uint64_t plain = 0;
  uint64_t packed = 0;
};

Result<Blob> BytesAt(int fd, uint64_t offset, size_t size) {
  Blob bytes(size);
  bytes.resize(TRY(ReadFullAt(fd, bytes, offset)));
  return bytes;
}

void PutInRecords(Bytes bytes, ByteWriter& out) {
  for (size_t at = 0; at < bytes.size(); at += kBytesInARecord) {
    const size_t start = perf::BeginRecord(perf::RecordType::kFinishedRound, 0, out);
    out.Append(bytes.subspan(at, std::min(kBytesInARecord, bytes.size() - at)));
    perf::EndRecord(start, out);
  }
}

// The trailer's first `size` bytes, as they were before any records were put around them.
Result<Blob> TrailerBytes(const Profile& profile, uint64_t size) {
  const int fd = profile.view.get();
  const bool is_in_records = TRY(IsInPipeMode(fd));
  const uint64_t stored = size + (is_in_records ? (size / kBytesInARecord + 2) * 8 : 0);
  const uint64_t left = TRY(SizeOfFile(fd)) - profile.view_bytes;
  Blob bytes = TRY(BytesAt(fd, profile.view_bytes, std::min(stored, left)));
  if (is_in_records) {
    ByteWriter joined;
    for (Cursor in(bytes); in.ok() && in.left() > perf::kRecordHeaderSize;) {
      const size_t body = (in.U64() >> 48) - perf::kRecordHeaderSize;
      joined.Append(in.Take(std::min(body, in.left())));
    }
    bytes = joined.ToBlob();
  }
  const std::string_view start = AsText(bytes).substr(0, kTrailerMagic.size());
  if (!kTrailerMagic.starts_with(start)) return Fail("its trailer is damaged");
  if (bytes.size() < size) return Fail("its trailer is cut short, as by a copy that did not end");
  bytes.resize(size);
  return bytes;
}

Result<BodySizes> TakeHead(Profile& profile) {
  const Blob head = TRY(TrailerBytes(profile, kHeadBytes));
  Cursor in(Bytes(head).subspan(kTrailerMagic.size()));
  if (const uint32_t version = in.U32(); version != kTrailerVersion) {
    return Fail("its trailer is damaged, or is of version {} and needs a newer unwindfs", version);
  }
  const uint32_t flags = in.U32();
  profile.has_names = (flags & kHasNames) != 0;
  profile.report.policy =
      (flags & kIsAnonymous) != 0 ? sanitize::Policy::kAnonymous : sanitize::Policy::kStandard;
  profile.id = {.shape = in.U64(), .origin = in.U64(), .selection = in.U64()};
  profile.report.modified_ns = in.U64();
  const BodySizes sizes{.plain = in.U64(), .packed = in.U64()};
  if (std::max(sizes.plain, sizes.packed) <= kMaxTrailerBytes) return sizes;
  return Fail("its trailer is damaged, or is over the limit of {} MiB", kMaxTrailerBytes >> 20);
}

Result<std::optional<uint64_t>> FindFirstFilledRound(int fd, uint64_t size) {
  for (uint64_t at = perf::kPipeHeaderSize; at + perf::kRecordHeaderSize <= size;) {
    const Blob piece = TRY(BytesAt(fd, at, 1 << 20));
    size_t next = 0;
    while (next + perf::kRecordHeaderSize <= piece.size()) {
      const auto type = static_cast<perf::RecordType>(Load<uint32_t>(&piece[next]));
      const size_t length = Load<uint16_t>(&piece[next + 6]);
      if (length < perf::kRecordHeaderSize) return std::nullopt;
      if (type == perf::RecordType::kFinishedRound && length > perf::kRecordHeaderSize)
        return at + next;
      // The tracing data follows its record.
      const bool has_more = type == perf::RecordType::kTracingData;
      if (has_more && next + 12 > piece.size()) break;
      next += length + (has_more ? AlignUp(size_t{Load<uint32_t>(&piece[next + 8])}, 8) : 0);
    }
    if (next == 0) break;
    at += next;
  }
  return std::nullopt;
}

template <typename Enum>
bool IsUpTo(Enum value, Enum last) {
  return static_cast<unsigned>(value) <= static_cast<unsigned>(last);
}

}  // namespace

Result<bool> IsInPipeMode(int fd) {
  const Blob header = TRY(BytesAt(fd, 8, 8));
  return Cursor(header).U64() == perf::kPipeHeaderSize;
}

Result<> AppendTrailer(const Profile& profile, int fd) {
  TrailerBody fields{profile.report, EncodeNames(profile.names), profile.id.windows};
  fields.report.modified_ns = fields.report.view_bytes = 0;
  const std::string body = EncodeProto(fields);
  Blob packed(ZSTD_compressBound(body.size()));
  const size_t size = ZSTD_compress(packed.data(), packed.size(), body.data(), body.size(), 3);
  if (ZSTD_isError(size) != 0) return Fail("cannot compress names: {}", ZSTD_getErrorName(size));
  if (std::max(body.size(), size) > kMaxTrailerBytes) {
    return Fail("its names are over the limit of {} MiB: use --names=off", kMaxTrailerBytes >> 20);
  }

  const uint64_t view_bytes = TRY(SizeOfFile(fd));
  const bool is_anonymous = profile.report.policy == sanitize::Policy::kAnonymous;
  ByteWriter out;
  out.Append(AsBytes(kTrailerMagic));
  out.U32(kTrailerVersion);
  out.U32((profile.has_names ? kHasNames : 0) | (is_anonymous ? kIsAnonymous : 0));
  for (const uint64_t word : {profile.id.shape, profile.id.origin, profile.id.selection,
                              profile.report.modified_ns, body.size(), size}) {
    out.U64(word);
  }
  out.Append(Bytes(packed).first(size));
  out.Zeros(AlignUp(size, 8) - size);
  out.U64(view_bytes);
  out.U64(TRY(HashFile(fd, view_bytes, out.bytes())).of_64_bits);

  if (TRY(IsInPipeMode(fd))) {
    const Blob whole = out.ToBlob();
    out.Clear();
    PutInRecords(Bytes(whole).first(whole.size() - kFooterBytes), out);
    PutInRecords(Bytes(whole).last(kFooterBytes), out);
  }
  const Result<> written = WriteAllAt(fd, out.bytes(), view_bytes);
  return written ? written : InContext("its output", written.error());
}

Result<std::optional<uint64_t>> FindTrailer(int fd) {
  const uint64_t size = TRY(SizeOfFile(fd));
  if (TRY(IsInPipeMode(fd))) return FindFirstFilledRound(fd, size);
  // A program that trusts the mount's estimate of a size pads its copy with zeros.
  const uint64_t end = TRY(perf::ReadFileHeader(fd, size)).end;
  const Blob next = TRY(BytesAt(fd, end, kHeadBytes));
  return std::ranges::count(next, 0) < std::ssize(next) ? std::optional(end) : std::nullopt;
}

std::optional<uint64_t> ChecksumInFooter(int fd, uint64_t size) {
  std::array<uint8_t, kFooterBytes> footer{};
  std::array<uint8_t, kTrailerMagic.size()> magic{};
  if (size < kFooterBytes || ReadFullAt(fd, footer, size - kFooterBytes) != footer.size() ||
      !ReadFullAt(fd, magic, Load<uint64_t>(footer.data())) || AsText(magic) != kTrailerMagic) {
    return std::nullopt;
  }
  return Load<uint64_t>(&footer[8]);
}

Result<> ReadTrailerHead(Profile& profile) {
  TRY(TakeHead(profile));
  return {};
}

Result<> ReadTrailer(Profile& profile) {
  const BodySizes sizes = TRY(TakeHead(profile));
  const Blob all = TRY(TrailerBytes(profile, kHeadBytes + AlignUp(sizes.packed, 8) + kFooterBytes));
  const Bytes covered = Bytes(all).first(all.size() - 8);
  if (Load<uint64_t>(&all[covered.size()]) !=
      TRY(HashFile(profile.view.get(), profile.view_bytes, covered)).of_64_bits) {
    return Fail("its trailer fails its checksum: it, or the samples before it, are damaged");
  }

  Blob body(sizes.plain);
  const size_t size = ZSTD_decompress(body.data(), body.size(), &all[kHeadBytes], sizes.packed);
  Result<TrailerBody> fields = size == body.size() ? DecodeProto<TrailerBody>(body) : Fail("");
  std::optional<Names> names = fields ? DecodeNames(fields->names) : std::nullopt;
  if (!names || !HasKnownEnums(fields->report) || fields->report.policy != profile.report.policy) {
    return Fail("its trailer is malformed");
  }
  fields->report.modified_ns = profile.report.modified_ns;
  fields->report.view_bytes = profile.view_bytes + all.size();
  profile.report = std::move(fields->report);
  profile.names = *std::move(names);
  profile.id.windows = std::move(fields->windows);
  return {};
}

Result<uint64_t> ChecksumOfView(const Profile& profile) {
  return TRY(HashFile(profile.view.get(), profile.view_bytes)).of_64_bits;
}

bool HasKnownEnums(const Report& report) {
  return IsUpTo(report.policy, sanitize::Policy::kAnonymous) &&
         IsUpTo(report.stitch, sanitize::StitchMode::kOff) &&
         std::ranges::all_of(report.libraries, [](const LibraryReport& library) {
           return IsUpTo(library.status, BinaryStatus::kChanged) &&
                  IsUpTo(library.kind, process::FileKind::kKernelSymbol);
         });
}

}  // namespace unwindfs::profile
