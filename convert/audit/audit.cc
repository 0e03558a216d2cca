// The containers: files, pipes and directories.
#include "convert/audit/audit.h"

#include <sys/stat.h>
#include <zstd.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>

#include "convert/audit/inspector.h"
#include "convert/audit/names_inspector.h"
#include "convert/base/bytes.h"
#include "convert/base/file_io.h"
#include "convert/base/result.h"
#include "convert/perfdata/compressed_file.h"

namespace unwindfs::audit {
namespace {

// Cuts a stream of bytes into records for the Inspector, and unwraps the records that hold
// something else: attrs, features, tracing data, compressed records and the pieces of a trailer.

class RecordWalker {
 public:
  // `offset` is where the stream starts in its file, for messages.
  RecordWalker(Inspector& inspector, uint64_t offset, bool is_decompressed = false)
      : inspector_(inspector), offset_(offset), is_decompressed_(is_decompressed) {}

  // In pieces of any size.
  Result<> Feed(Bytes bytes) {
    pending_.insert(pending_.end(), bytes.begin(), bytes.end());
    size_t done = 0;
    while (const size_t used = TRY(WalkOne(Bytes(pending_).subspan(done)))) {
      done += used;
      if (!is_decompressed_) offset_ += used;
    }
    pending_.erase(pending_.begin(), pending_.begin() + static_cast<ptrdiff_t>(done));
    return {};
  }

  // A stream may end within a record if its recorder was killed. That one counts as unknown.
  Result<> Finish() {
    Tally& tally = inspector_.tally();
    if (!pending_.empty()) tally.Add(Leak::kUnknownRecords);
    if (!trailer_.empty()) {
      const size_t size = TRY(NamesInspector(tally).InspectTrailer(trailer_));
      tally.AddNonzero(Leak::kPadding, Bytes(trailer_).subspan(size));
    }
    return inner_ ? inner_->Finish() : Result<>();
  }

 private:
  // How many bytes it used, which is 0 while the record is incomplete.
  Result<size_t> WalkOne(Bytes bytes) {
    if (trace_bytes_left_ > 0) {
      const size_t size = std::min<uint64_t>(trace_bytes_left_, bytes.size());
      inspector_.tally().Add(Leak::kTraceData, size);
      trace_bytes_left_ -= size;
      return size;
    }
    Cursor in(bytes);
    const auto type = static_cast<perf::RecordType>(in.U32());
    const uint16_t misc = in.U16();
    const uint16_t size = in.U16();
    if (in.ok() && size < perf::kRecordHeaderSize) {
      return Fail("record at {:#x}: its size is {}, less than its header", offset_, size);
    }
    const Bytes body = in.Take(size - perf::kRecordHeaderSize);
    if (!in.ok()) return 0;

    Cursor fields(body, offset_ + perf::kRecordHeaderSize);
    if (type == perf::RecordType::kAttr) {
      Cursor start = fields;
      start.U32();
      const uint32_t attr_size = start.U32();
      const Bytes attr = fields.Take(attr_size == 0 ? 64 : attr_size);
      if (!fields.ok()) return fields.Fail("ATTR record");
      TRY(inspector_.InspectEvent(attr, fields.TakeWords(fields.left() / 8)));
    } else if (type == perf::RecordType::kFeature) {
      const uint64_t feature = fields.U64();
      inspector_.InspectFeature(feature, fields.Rest());
    } else if (type == perf::RecordType::kTracingData) {
      const Bytes section = in.Take(fields.U32());
      if (!in.ok()) return 0;
      inspector_.InspectFeature(static_cast<uint64_t>(perf::Feature::kTracingData), section);
    } else if (type == perf::RecordType::kFinishedRound &&
               (StartsAsTrailer(body) || !trailer_.empty())) {
      if (trailer_.size() >> 29 != 0) return Fail("its trailer is over the limit");
      const Bytes piece = fields.Rest();
      trailer_.insert(trailer_.end(), piece.begin(), piece.end());
    } else if (type == perf::RecordType::kCompressed) {
      TRY(Decompress(fields.Rest()));
    } else if (type == perf::RecordType::kCompressed2) {
      TRY(Decompress(fields.Take(fields.U64())));
    } else {
      if (type == perf::RecordType::kAuxtrace) trace_bytes_left_ = fields.U64();
      inspector_.InspectRecord(type, misc, body);
      return in.position();
    }
    if (!fields.ok()) return fields.Fail("record");
    inspector_.tally().AddNonzero(Leak::kPadding, fields.Rest());
    return in.position();
  }

  Result<> Decompress(Bytes packed) {
    if (is_decompressed_) return Fail("compressed record at {:#x} holds another", offset_);
    if (!inner_) {
      zstd_.reset(ZSTD_createDCtx());
      if (!zstd_) return Fail("no memory to decompress the record at {:#x}", offset_);
      inner_ = std::make_unique<RecordWalker>(inspector_, offset_, true);
      unpacked_.resize(ZSTD_DStreamOutSize());
    }
    inner_->offset_ = offset_;
    ZSTD_inBuffer in{packed.data(), packed.size(), 0};
    for (bool full = !packed.empty(); full || in.pos < in.size;) {
      ZSTD_outBuffer out{unpacked_.data(), unpacked_.size(), 0};
      const size_t status = ZSTD_decompressStream(zstd_.get(), &out, &in);
      if (ZSTD_isError(status) != 0) {
        return Fail("compressed record at {:#x}: {}", offset_, ZSTD_getErrorName(status));
      }
      TRY(inner_->Feed(Bytes(unpacked_).first(out.pos)));
      full = out.pos == out.size;
    }
    return {};
  }

  Inspector& inspector_;
  uint64_t offset_;
  bool is_decompressed_;
  Blob pending_;
  Blob unpacked_;
  Blob trailer_;
  uint64_t trace_bytes_left_ = 0;  // Of those that follow an AUXTRACE record.
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> zstd_{nullptr, ZSTD_freeDCtx};
  std::unique_ptr<RecordWalker> inner_;
};

constexpr size_t kAuditReadSize = 256 << 10;
constexpr uint64_t kMaxAuditedSection = 1 << 30;
constexpr uint64_t kOldFileHeaderSize = 72;  // Before there were features.

using ByteSink = std::function<Result<>(Bytes)>;

// A regular file, and which of its bytes have been accounted for.
class AuditedFile {
 public:
  struct Section {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  AuditedFile(int fd, uint64_t size) : fd_(fd), size_(size) {}

  uint64_t size() const { return size_; }

  Result<> Stream(Section section, std::string_view what, const ByteSink& sink) {
    if (section.offset > size_ || section.size > size_ - section.offset) {
      return Fail("{} at {:#x}: need {} bytes, but the file ends at {:#x}", what, section.offset,
                  section.size, size_);
    }
    // Sections do not overlap, so this bounds the work that a damaged table can cause.
    streamed_ += section.size;
    if (streamed_ > 2 * size_) return Fail("{} at {:#x} overlaps others", what, section.offset);
    seen_.push_back(section);
    Blob buffer;
    for (uint64_t done = 0; done < section.size; done += buffer.size()) {
      buffer.resize(std::min<uint64_t>(section.size - done, kAuditReadSize));
      if (TRY(ReadFullAt(fd_, buffer, section.offset + done)) < buffer.size()) {
        return Fail("the file shrank while it was being read");
      }
      TRY(sink(buffer));
    }
    return {};
  }

  Result<Blob> Read(Section section, std::string_view what) {
    if (section.size > kMaxAuditedSection) {
      return Fail("{} at {:#x} is over the limit of 1 GiB", what, section.offset);
    }
    Blob all;
    TRY(Stream(section, what, [&](Bytes bytes) -> Result<> {
      all.insert(all.end(), bytes.begin(), bytes.end());
      return {};
    }));
    return all;
  }

  Result<> WalkRecords(Section section, Inspector& inspector) {
    RecordWalker walker(inspector, section.offset);
    TRY(Stream(section, "data section", [&](Bytes bytes) { return walker.Feed(bytes); }));
    return walker.Finish();
  }

  // It comes after all that has been read so far.
  Result<> ReadTrailer(Tally& tally) {
    uint64_t start = 0;
    for (const Section section : seen_) start = std::max(start, section.offset + section.size);
    Blob bytes(16);
    bytes.resize(TRY(ReadFullAt(fd_, bytes, start)));
    if (!StartsAsTrailer(bytes)) return {};
    bytes.resize(std::min(size_ - start, kMaxAuditedSection / 2));
    TRY(ReadFullAt(fd_, bytes, start));
    const size_t size = TRY(NamesInspector(tally).InspectTrailer(bytes));
    seen_.push_back({start, size});

    const FileHash hash = TRY(HashFile(fd_, start + size - 8));
    if (hash.of_64_bits == Load<uint64_t>(&bytes[size - 8])) return {};
    return Fail("its trailer fails its checksum: it, or the samples before it, are damaged");
  }

  // Bytes between the sections and after them are as good a hiding place as any.
  Result<> CountGaps(Tally& tally) {
    std::vector<Section> sections = seen_;
    sections.push_back({.offset = size_});
    std::sort(sections.begin(), sections.end(),
              [](Section a, Section b) { return a.offset < b.offset; });
    uint64_t end = 0;
    for (const Section section : sections) {
      if (section.offset > end) {
        TRY(Stream({end, section.offset - end}, "gap", [&](Bytes bytes) -> Result<> {
          tally.AddNonzero(Leak::kPadding, bytes);
          return {};
        }));
      }
      end = std::max(end, section.offset + section.size);
    }
    return {};
  }

 private:
  int fd_;
  uint64_t size_;
  uint64_t streamed_ = 0;
  std::vector<Section> seen_;
};

AuditedFile::Section TakeAuditedSection(Cursor& in) {
  return {.offset = in.U64(), .size = in.U64()};
}

// The size that the header says it has.
Result<uint64_t> AuditMagic(Bytes start) {
  Cursor in(start);
  const std::string_view magic = AsText(in.Take(perf::kPerfMagic.size()));
  if (magic == "2ELIFREP") return Fail("recorded on a machine of another byte order");
  if (magic == "PERFFILE") return Fail("the old PERFFILE format is not supported");
  if (const auto message = perf::CompressedFileMessage(start)) return Fail("{}", *message);
  if (magic != perf::kPerfMagic)
    return Fail("not a perf recording: it does not start with PERFILE2");
  const uint64_t size = in.U64();
  if (!in.ok()) return in.Fail("file header");
  if (size != perf::kPipeHeaderSize && size != kOldFileHeaderSize &&
      size != perf::kFileHeaderSize) {
    return Fail("file header at 0x0 has the unknown size {}", size);
  }
  return size;
}

Result<> AuditAttrTable(AuditedFile& file, AuditedFile::Section section, uint64_t entry_size,
                        Inspector& inspector) {
  const Blob table = TRY(file.Read(section, "attr table"));
  if (entry_size < 64 + 16) return Fail("file header at 0x10: an attr of {} bytes", entry_size);
  for (Cursor in(table, section.offset); in.left() > 0;) {
    const Bytes attr = in.Take(entry_size - 16);
    const AuditedFile::Section ids_section = TakeAuditedSection(in);
    if (!in.ok()) return in.Fail("attr table");
    const Blob ids = TRY(file.Read(ids_section, "ids of an event"));
    TRY(inspector.InspectEvent(attr, Words(ids)));
  }
  return {};
}

Result<> AuditFeatureTable(AuditedFile& file, uint64_t offset, Words bitmap, Inspector& inspector) {
  for (uint64_t bit = 0; bit < bitmap.size() * 64; ++bit) {
    if ((bitmap[bit / 64] >> (bit % 64) & 1) == 0) continue;
    const Blob entry = TRY(file.Read({offset, 16}, "feature table"));
    offset += entry.size();
    Cursor in(entry);
    const Blob body = TRY(file.Read(TakeAuditedSection(in), "feature section"));
    inspector.InspectFeature(bit, body);
  }
  return {};
}

Result<> AuditRegularFile(int fd, Inspector& inspector) {
  AuditedFile file(fd, TRY(SizeOfFile(fd)));
  const Blob start =
      TRY(file.Read({0, std::min(file.size(), perf::kPipeHeaderSize)}, "file header"));
  const uint64_t header_size = TRY(AuditMagic(start));
  if (header_size == perf::kPipeHeaderSize) {
    return file.WalkRecords({header_size, file.size() - header_size}, inspector);
  }
  const Blob header = TRY(file.Read({start.size(), header_size - start.size()}, "file header"));
  Cursor in(header);
  const uint64_t attr_size = in.U64();
  TRY(AuditAttrTable(file, TakeAuditedSection(in), attr_size, inspector));
  AuditedFile::Section data = TakeAuditedSection(in);
  TakeAuditedSection(in);  // Event names of perf before 3.12. They count as a gap.
  const Words bitmap = in.TakeWords(in.left() / 8);

  if (data.size == 0) {
    // Unfinished: the records run to the end, and the features were never written.
    data.size = file.size() - std::min(data.offset, file.size());
  } else if (data.offset <= file.size() && data.size <= file.size() - data.offset) {
    TRY(AuditFeatureTable(file, data.offset + data.size, bitmap, inspector));
  }
  TRY(file.WalkRecords(data, inspector));
  TRY(file.ReadTrailer(inspector.tally()));
  return file.CountGaps(inspector.tally());
}

Result<> AuditPipe(int fd, Inspector& inspector) {
  Blob start(perf::kPipeHeaderSize);
  start.resize(TRY(ReadFull(fd, start)));
  if (TRY(AuditMagic(start)) == perf::kPipeHeaderSize) {
    RecordWalker walker(inspector, perf::kPipeHeaderSize);
    TRY(Drain(fd, [&](Bytes bytes) { return walker.Feed(bytes); }));
    return walker.Finish();
  }
  // A file's features are at its end, so it must be held. Memory keeps its stacks off the disk.
  const UniqueFd copy = TRY(CreateMemoryFile());
  TRY(WriteAll(copy.get(), start));
  TRY(Drain(fd, [&](Bytes bytes) { return WriteAll(copy.get(), bytes); }));
  return AuditRegularFile(copy.get(), inspector);
}

Result<> AuditAllFiles(const perf::RecordingFiles& files, Inspector& inspector) {
  const bool is_file = S_ISREG(TRY(StatusOfFile(files.main.get())).st_mode);
  TRY(is_file ? AuditRegularFile(files.main.get(), inspector)
              : AuditPipe(files.main.get(), inspector));
  for (size_t i = 0; i < files.parts.size(); ++i) {
    AuditedFile part(files.parts[i].get(), TRY(SizeOfFile(files.parts[i].get())));
    if (Result<> walked = part.WalkRecords({0, part.size()}, inspector); !walked) {
      return InContext(fmt::format("data.{}", i), walked.error());
    }
  }
  if (files.kallsyms) inspector.tally().Add(Leak::kKernelCode);
  return {};
}

}  // namespace

Result<AuditReport> AuditPerfData(const perf::RecordingFiles& files,
                                  const sanitize::ViewOptions& options,
                                  const Tally* found_besides) {
  Inspector inspector(options);
  if (found_besides != nullptr) inspector.tally() = *found_besides;
  TRY(AuditAllFiles(files, inspector));
  return inspector.Finish();
}

}  // namespace unwindfs::audit
