#include "convert/query/sum_file.h"

#include <zstd.h>

#include <bit>
#include <cmath>
#include <utility>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"
#include "convert/base/file_io.h"
#include "convert/base/proto.h"

namespace unwindfs::query {
namespace {

using profile::StackSums;

constexpr uint64_t kMaxSumBytes = 1 << 30;

struct SumHead {
  std::vector<Summand> summands;
};
UNWINDFS_FIELDS(SumHead, summands)

// Which fields of an entry are written. The others follow from the entry before it.
constexpr uint64_t kHasThread = 1;
constexpr uint64_t kHasTime = 2;
constexpr uint64_t kHasWeight = 4;
constexpr int kEntryFlagBits = 3;

// Samples of a clock all weigh the same.
profile::WeightSum SamplesLike(const profile::WeightSum& earlier, uint64_t samples) {
  const uint64_t each = earlier.samples > 1 ? earlier.weight / earlier.samples : earlier.weight;
  return {samples, samples * each, static_cast<double>(samples * each) * static_cast<double>(each)};
}

void PutEntries(const std::vector<StackSums::Entry>& entries, ByteWriter& out) {
  out.Varint(entries.size());
  StackSums::Entry last;
  for (const StackSums::Entry& entry : entries) {
    const profile::WeightSum like = SamplesLike(last.sum, entry.sum.samples);
    const bool is_like = like.weight == entry.sum.weight &&
                         std::abs(like.squares - entry.sum.squares) <= 1e-12 * like.squares;
    const uint64_t flags = (entry.thread != last.thread ? kHasThread : 0) |
                           (entry.time_ns != last.time_ns ? kHasTime : 0) |
                           (is_like ? 0 : kHasWeight);
    out.Varint(uint64_t{entry.node - last.node} << kEntryFlagBits | flags);
    out.Varint(entry.sum.samples);
    if ((flags & kHasThread) != 0) out.Varint(entry.thread);
    if ((flags & kHasTime) != 0) out.Varint(entry.time_ns / profile::kHourNs);
    if (!is_like) {
      out.Varint(entry.sum.weight);
      out.U64(std::bit_cast<uint64_t>(entry.sum.squares));
    }
    last = entry;
  }
}

void PutStacks(const StackSums& sums, ByteWriter& out) {
  const auto put_text = [&out](std::string_view text) {
    out.Varint(text.size());
    out.Append(AsBytes(text));
  };
  out.Varint(sums.strings.size());
  for (const std::string& text : sums.strings) put_text(text);
  out.Varint(sums.frames.size());
  for (const StackSums::Frame& frame : sums.frames) {
    for (const uint32_t field : {frame.function, frame.file, frame.line, frame.library}) {
      out.Varint(field);
    }
    out.U8(static_cast<uint8_t>(frame.kind));
  }
  out.Varint(sums.tasks.size());
  for (const profile::Thread& task : sums.tasks) {
    for (const std::string* text : {&task.comm, &task.host, &task.cgroup}) put_text(*text);
  }
  out.Varint(sums.threads.size());
  for (const auto& [pid, tid, task] : sums.threads) {
    for (const uint32_t field : {pid, tid - pid, task}) out.Varint(field);
  }
  out.Varint(sums.nodes.size() - 1);
  for (size_t index = 1; index < sums.nodes.size(); ++index) {
    // Most nodes are called by the one before.
    const uint32_t returns = sums.nodes[index - 1].depth + 1 - sums.nodes[index].depth;
    out.Varint(uint64_t{sums.nodes[index].frame} << 1 | (returns != 0 ? 1 : 0));
    if (returns != 0) out.Varint(returns);
  }
  PutEntries(sums.entries, out);
}

class StacksParser {
 public:
  explicit StacksParser(Bytes bytes) : in_(bytes) {}

  Result<StackSums> Parse() && {
    sums_.strings.resize(in_.Count(in_.Varint(), 1));
    for (std::string& text : sums_.strings) text = Text();
    sums_.frames.resize(in_.Count(in_.Varint(), 5));
    for (StackSums::Frame& frame : sums_.frames) {
      frame = {StringId(), StringId(), U32(), StringId(),
               static_cast<StackSums::Kind>(Below(in_.U8(), StackSums::kKinds))};
    }
    sums_.tasks.resize(in_.Count(in_.Varint(), 3));
    for (profile::Thread& task : sums_.tasks) task = {0, 0, Text(), Text(), Text()};
    sums_.threads.resize(in_.Count(in_.Varint(), 3));
    for (StackSums::TaskThread& thread : sums_.threads) {
      const uint32_t pid = U32();
      thread = {pid, pid + U32(), Below(in_.Varint(), sums_.tasks.size())};
    }
    sums_.nodes.resize(in_.Count(in_.Varint(), 1) + 1);
    for (uint32_t index = 1, depth = 0; index < sums_.nodes.size(); ++index) {
      const uint64_t word = in_.Varint();
      ++depth;
      if ((word & 1) != 0) depth -= Below(in_.Varint(), depth);
      sums_.nodes[index] = {Below(word >> 1, sums_.frames.size()), depth};
    }
    ParseEntries();
    if (!is_valid_ || !in_.ok() || sums_.strings.empty()) return Fail("the sums are damaged");
    return std::move(sums_);
  }

 private:
  uint32_t Below(uint64_t number, uint64_t limit) {
    is_valid_ &= number < limit;
    return number < limit ? number : 0;
  }
  uint32_t U32() { return in_.Varint(); }
  uint32_t StringId() { return Below(in_.Varint(), sums_.strings.size()); }
  std::string Text() { return std::string(AsText(in_.Take(in_.Varint()))); }

  void ParseEntries() {
    uint64_t left = in_.Count(in_.Varint(), 2);
    StackSums::Entry entry;
    for (sums_.entries.reserve(left); left > 0; --left) {
      const uint64_t word = in_.Varint();
      entry.node = Below(entry.node + (word >> kEntryFlagBits), sums_.nodes.size());
      entry.sum = SamplesLike(entry.sum, in_.Varint());
      entry.thread =
          Below((word & kHasThread) != 0 ? in_.Varint() : entry.thread, sums_.threads.size());
      if ((word & kHasTime) != 0) {
        entry.time_ns = Below(in_.Varint(), INT64_MAX / profile::kHourNs + 1) * profile::kHourNs;
      }
      if ((word & kHasWeight) != 0) {
        entry.sum.weight = in_.Varint();
        entry.sum.squares = std::bit_cast<double>(in_.U64());
      }
      sums_.entries.push_back(entry);
    }
  }

  Cursor in_;
  StackSums sums_;
  bool is_valid_ = true;
};

Result<Blob> SumBytesAt(int fd, uint64_t offset, uint64_t size) {
  if (size > kMaxSumBytes) return Fail("the sums are damaged");
  Blob bytes(size);
  if (TRY(ReadFullAt(fd, bytes, offset)) != size) return Fail("the sums are cut short");
  return bytes;
}

Result<uint64_t> SizeAt(int fd, uint64_t offset) {
  return Load<uint64_t>(TRY(SumBytesAt(fd, offset, 8)).data());
}

}  // namespace

Result<> WriteSumFile(int fd, std::vector<Summand> summands, const StackSums& sums) {
  const std::string head = EncodeProto(SumHead{std::move(summands)});
  ByteWriter stacks;
  PutStacks(sums, stacks);
  ByteWriter out;
  out.U64(head.size());
  out.Append(AsBytes(head));
  out.U64(stacks.size());
  const size_t start = out.size();
  const size_t room = ZSTD_compressBound(stacks.size());
  const size_t size =
      ZSTD_compress(out.Extend(room), room, stacks.bytes().data(), stacks.size(), 1);
  if (ZSTD_isError(size) != 0) return Fail("cannot compress sums: {}", ZSTD_getErrorName(size));
  return WriteAllAt(fd, out.bytes().first(start + size), 0);
}

Result<std::vector<Summand>> ReadSummands(int fd) {
  const Blob head = TRY(SumBytesAt(fd, 8, TRY(SizeAt(fd, 0))));
  return std::move(TRY(DecodeProto<SumHead>(head)).summands);
}

Result<StackSums> ReadStackSums(int fd) {
  const uint64_t start = TRY(SizeAt(fd, 0)) + 16;
  const uint64_t size = TRY(SizeAt(fd, start - 8));
  const Blob packed = TRY(SumBytesAt(fd, start, TRY(SizeOfFile(fd)) - start));
  ByteWriter stacks;
  if (size > kMaxSumBytes ||
      ZSTD_decompress(stacks.Extend(size), size, packed.data(), packed.size()) != size) {
    return Fail("the sums are damaged");
  }
  return StacksParser(stacks.bytes()).Parse();
}

}  // namespace unwindfs::query
