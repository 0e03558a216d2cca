// The format is that of perf's Documentation/jitdump-specification.txt.
//
//   header: u32 magic, version, size, machine, padding, pid | u64 time, flags
//   record: u32 kind, size | u64 time | then one of
//     load:      u32 pid, tid | u64 address, start, size, index | name, NUL | code
//     move:      u32 pid, tid | u64 address, old start, new start, size, index
//     lines:     u64 start, count | {u64 address | u32 line, column | file, NUL}...
//     unwinding: u64 size, size of the header, mapped size | .eh_frame | .eh_frame_hdr
//
// Lines and unwinding come before the load that they describe.
//
// Runtimes write it through a buffer, which fills in the middle of a record. So the log of a
// running process ends there, and a forked child that empties its copy of the buffer repeats a
// block which begins there.
#include "convert/binary/jit_dump.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "convert/base/cursor.h"

namespace unwindfs::binary {
namespace {

constexpr uint32_t kJitDumpMagic = 0x4a695444;
constexpr uint32_t kJitDumpHeaderSize = 40;
constexpr uint32_t kJitRecordHeaderSize = 16;
constexpr uint32_t kJitRecordAlignment = 16;  // At most.
constexpr uint64_t kJitDumpTicksFlag = 1;
constexpr uint32_t kV8HeaderPadding = 0xdeadbeef;

enum class JitRecordKind : uint32_t { kLoad = 0, kMove = 1, kLines = 2, kUnwinding = 4 };

struct JitRecord {
  JitRecordKind kind{};
  uint64_t time_ns = 0;
  uint64_t body_size = 0;
  Bytes body;  // Shorter than that, if the log ends in it.

  size_t size() const { return kJitRecordHeaderSize + body.size(); }
};

// Nothing if the bytes start with what no version of the format would write.
std::optional<JitRecord> JitRecordAt(Bytes rest) {
  constexpr uint32_t kMostKinds = 256;
  Cursor in(rest);
  const uint32_t kind = in.U32();
  const uint32_t size = in.U32();
  const uint64_t time_ns = in.U64();
  if (!in.ok() || kind >= kMostKinds || size < kJitRecordHeaderSize) return std::nullopt;
  const uint64_t body_size = size - kJitRecordHeaderSize;
  return JitRecord{JitRecordKind{kind}, time_ns, body_size,
                   in.Take(std::min<uint64_t>(body_size, in.left()))};
}

// Whether a function's records start here. These bytes may be code, so every field must agree.
bool StartsJitFunction(Bytes rest) {
  constexpr size_t kLongestName = 4096;
  for (int described = 0; described <= 2; ++described) {
    const std::optional<JitRecord> record = JitRecordAt(rest);
    if (!record) return false;
    rest = rest.subspan(record->size());
    if (record->kind == JitRecordKind::kLines || record->kind == JitRecordKind::kUnwinding)
      continue;
    Cursor in(record->body);
    in.Skip(8);
    const uint64_t address = in.U64();
    const uint64_t start = in.U64();
    const uint64_t code_size = in.U64();
    in.Skip(8);
    const uint64_t name_size = record->body_size - in.position() - code_size;
    if (record->kind != JitRecordKind::kLoad || !in.ok() || start == 0 || address != start ||
        code_size > record->body_size || name_size > kLongestName) {
      return false;
    }
    Cursor name(in.Take(name_size));
    return !name.CString().empty() && name.ok() && name.left() < kJitRecordAlignment;
  }
  return false;
}

// Puts together the records that describe each function.
class JitCodeCollector {
 public:
  // False if the record is damaged.
  bool Add(const JitRecord& record) {
    Cursor in(record.body);
    if (record.kind != JitRecordKind::kLoad && record.body.size() < record.body_size) return false;
    switch (record.kind) {
      case JitRecordKind::kLoad:
        return AddLoad(record, in);
      case JitRecordKind::kMove:
        return AddMove(record.time_ns, in);
      case JitRecordKind::kLines:
        lines_[in.U64()] = record.body;
        return in.ok();
      case JitRecordKind::kUnwinding: {
        const uint64_t size = in.U64();
        const uint64_t header_size = in.U64();
        in.Skip(8);
        eh_frame_ = in.Take(size - std::min(size, header_size));
        return in.ok();
      }
    }
    return true;
  }

  // The function that it was for has been skipped.
  void ForgetUnwinding() { eh_frame_ = {}; }
  std::vector<JitDump::Code> TakeCodes() { return std::move(codes_); }

 private:
  // Its code is not needed, so the log may end in that.
  bool AddLoad(const JitRecord& record, Cursor& in) {
    in.Skip(16);
    JitDump::Code code{.time_ns = record.time_ns,
                       .start = in.U64(),
                       .size = in.U64(),
                       .eh_frame = std::exchange(eh_frame_, {})};
    const uint64_t index = in.U64();
    // A name that lacks its NUL must not run on into the code.
    const uint64_t left = record.body_size - in.position();
    if (!in.ok() || code.size > left || code.size > UINT64_MAX - code.start) return false;
    Cursor name(in.Take(std::min<uint64_t>(left - code.size, in.left())));
    code.name = name.CString();
    // Nor may one that another process's block has cut.
    if (!name.ok() || name.left() >= kJitRecordAlignment) return false;
    if (const auto lines = lines_.extract(code.start)) code.lines = lines.mapped();
    if (!loads_.insert({code.time_ns, code.start, index}).second) return true;
    by_index_[index] = codes_.size();
    codes_.push_back(code);
    return true;
  }

  bool AddMove(uint64_t time_ns, Cursor& in) {
    in.Skip(24);
    const uint64_t start = in.U64();
    const uint64_t size = in.U64();
    const auto loaded = by_index_.find(in.U64());
    if (!in.ok() || size > UINT64_MAX - start) return false;
    // Code that the log has not named still takes the place of what was there.
    JitDump::Code code{.size = size};
    if (loaded != by_index_.end() && codes_[loaded->second].size == size)
      code = codes_[loaded->second];
    code.time_ns = time_ns;
    code.start = start;
    codes_.push_back(code);
    return true;
  }

  std::vector<JitDump::Code> codes_;
  absl::flat_hash_map<uint64_t, size_t> by_index_;
  absl::flat_hash_set<std::tuple<uint64_t, uint64_t, uint64_t>> loads_;  // Time, start and index.
  // These two wait for their load.
  absl::flat_hash_map<uint64_t, Bytes> lines_;  // By start.
  Bytes eh_frame_;
};

std::vector<JitDump::Code> CollectJitCode(Bytes records) {
  JitCodeCollector collector;
  size_t search_from = 0;  // Just after the start of the last load.
  // Damage sends it back over records, which a log can be made to do again and again.
  size_t steps_left = records.size() / 4;
  for (size_t at = 0; at < records.size() && steps_left-- > 0;) {
    const std::optional<JitRecord> record = JitRecordAt(records.subspan(at));
    if (record && collector.Add(*record)) {
      if (record->kind == JitRecordKind::kLoad) search_from = at + 1;
      at += record->size();
      if (record->body.size() == record->body_size) continue;
    }
    // The last load may have been cut by another process's block, and so may hide its start.
    at = search_from;
    while (at < records.size() && !StartsJitFunction(records.subspan(at))) ++at;
    search_from = at + 1;
    collector.ForgetUnwinding();
  }
  return collector.TakeCodes();
}

struct JitLineRow {
  uint64_t offset = 0;  // In the function.
  JitDump::Line line;
};

// Empty unless the rows fill the record. Given `file_size`, each file has that many bytes of any
// value, or is the mark for the same file again, which node 18 writes.
std::vector<JitLineRow> ParseJitLines(Bytes record, std::optional<size_t> file_size = {}) {
  constexpr size_t kSmallestRow = 17;
  constexpr size_t kAlignment = 8;
  constexpr std::string_view kSameFile = "\xff";
  Cursor in(record);
  const uint64_t start = in.U64();
  std::vector<JitLineRow> rows(in.Count(in.U64(), kSmallestRow));
  std::string_view file;
  for (JitLineRow& row : rows) {
    row.offset = in.U64() - start;
    row.line.line = in.U32();
    in.Skip(4);
    const bool is_sized = file_size && (file.empty() || Cursor(in).CString() != kSameFile);
    const std::string_view named = is_sized ? AsText(in.Take(*file_size)) : in.CString();
    if (is_sized && in.U8() != 0) return {};
    if (named != kSameFile) file = named;
    row.line.file = file;
  }
  if (!in.ok() || in.left() >= (file_size ? kAlignment : kSmallestRow)) rows.clear();
  return rows;
}

// In place of a script's path V8 often writes as many bytes of its heap, the same in each row. So
// the path is taken from the function's name, "JS:*run /app.js:1:2", where both may have spaces. A
// row of another script is for an inlined function, and gets no file.
std::vector<JitLineRow> ParseV8Lines(const JitDump::Code& code) {
  constexpr int kMostSpaces = 16;
  std::string_view rest = code.name;
  for (int numbers = 0; numbers < 2; ++numbers) {  // node 18 gives a line, and no column.
    const size_t colon = rest.find_last_not_of("0123456789");
    if (colon != std::string_view::npos && rest[colon] == ':') rest = rest.substr(0, colon);
  }
  const std::vector<JitLineRow> plain = ParseJitLines(code.lines);
  for (int count = 0; count < kMostSpaces && rest.find(' ') != std::string_view::npos; ++count) {
    rest.remove_prefix(rest.find(' ') + 1);
    const bool is_named =
        std::ranges::any_of(plain, [rest](const JitLineRow& row) { return row.line.file == rest; });
    std::vector<JitLineRow> rows = is_named ? plain : ParseJitLines(code.lines, rest.size());
    if (rows.empty()) continue;
    const std::string_view own = is_named ? rest : rows.front().line.file;
    for (JitLineRow& row : rows) row.line.file = row.line.file == own ? rest : "";
    return rows;
  }
  return {};
}

}  // namespace

std::optional<JitDump> JitDump::Parse(Bytes log) {
  Cursor in(log);
  JitDump dump;
  const uint32_t magic = in.U32();
  const uint32_t version = in.U32();
  const uint32_t header_size = in.U32();
  in.Skip(4);  // Python 3.13 gives no machine.
  dump.is_v8_ = in.U32() == kV8HeaderPadding;
  in.Skip(12);
  const uint64_t flags = in.U64();
  in.Skip(header_size - kJitDumpHeaderSize);
  if (!in.ok() || magic != kJitDumpMagic || version > 2 || flags > kJitDumpTicksFlag)
    return std::nullopt;
  dump.is_monotonic_ = flags != kJitDumpTicksFlag;

  dump.codes_ = CollectJitCode(in.Rest());
  std::ranges::stable_sort(dump.codes_, {}, &Code::start);
  uint64_t highest_end = 0;
  for (const Code& code : dump.codes_) {
    highest_end = std::max(highest_end, code.start + code.size);
    dump.highest_ends_.push_back(highest_end);
    dump.first_time_ns_ = std::min(dump.first_time_ns_, code.time_ns);
  }
  return dump;
}

std::vector<const JitDump::Code*> JitDump::CodeAt(uint64_t address) const {
  std::vector<const Code*> found;
  size_t index = std::ranges::upper_bound(highest_ends_, address) - highest_ends_.begin();
  for (; index < codes_.size() && codes_[index].start <= address; ++index) {
    if (address - codes_[index].start < codes_[index].size) found.push_back(&codes_[index]);
  }
  return found;
}

std::optional<JitDump::Line> JitDump::LineAt(const Code& code, uint64_t address) const {
  // V8 adds the size of the ELF header that `perf inject` puts before the code.
  constexpr uint64_t kElfHeaderSize = 0x40;
  const std::vector<JitLineRow> rows = is_v8_ ? ParseV8Lines(code) : ParseJitLines(code.lines);
  const bool is_shifted = is_v8_ && std::ranges::all_of(rows, [](const JitLineRow& row) {
                            return row.offset >= kElfHeaderSize;
                          });
  const uint64_t shift = is_shifted ? kElfHeaderSize : 0;
  const JitLineRow* best = nullptr;
  for (const JitLineRow& row : rows) {
    if (row.offset - shift > code.size) return std::nullopt;
    if (row.offset - shift <= address - code.start &&
        (best == nullptr || row.offset >= best->offset))
      best = &row;
  }
  if (best == nullptr || best->line.file.empty()) return std::nullopt;
  return best->line;
}

}  // namespace unwindfs::binary
