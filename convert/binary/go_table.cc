// The layouts are those of runtime.pcHeader, moduledata, _func and inlinedCall.
//
//   header: magic | 0, 0 | instruction size | word size | then words: functions, files, unused, and
//           the offsets of the names, the file offsets, the files, the values and the functions
//   functions: {u32 offset of the code, u32 offset of the record}... | u32 end of the code |
//   records
#include "convert/binary/go_table.h"

#include <gelf.h>

#include <algorithm>
#include <utility>

#include "convert/base/cursor.h"

namespace unwindfs::binary {

// Offsets in bytes. That of a field which a version lacks is 0.
struct GoTable::Layout {
  uint32_t magic;
  size_t start_line;
  size_t flags;
  size_t record_size;  // Its last byte counts the offsets of function data.
  size_t call_name;
  size_t call_offset;
  size_t call_start_line;
  size_t call_size;
};

namespace {

// The fields of a function's record that every version has in one place.
enum GoRecordField : size_t {
  kGoName = 4,
  kGoFrameSizes = 16,
  kGoFiles = 20,
  kGoLines = 24,
  kGoValueTableCount = 28,
  kGoFirstFile = 32,
};
constexpr uint32_t kGoInlineIndexTable = 2;
constexpr uint32_t kGoInlineTreeData = 3;

// The words of moduledata. Each release may move the address of the function data within this
// range.
enum GoModuleWord : size_t {
  kGoModuleCodeEnd = 21,
  kGoModuleText = 22,
  kGoModuleFirstGuess = 38,
  kGoModuleWords = 50,
};

Bytes TailOf(Bytes bytes, uint64_t offset) {
  return bytes.subspan(std::min<uint64_t>(offset, bytes.size()));
}

// These three give 0 or nothing past the end.
uint32_t U32At(Bytes bytes, uint64_t offset) { return Cursor(TailOf(bytes, offset)).U32(); }
uint64_t WordAt(Bytes bytes, uint64_t offset, size_t size) {
  return size == 8 ? Cursor(TailOf(bytes, offset)).U64() : U32At(bytes, offset);
}
std::string_view TextAt(Bytes bytes, uint64_t offset) {
  return Cursor(TailOf(bytes, offset)).CString();
}

// Calls visit(address, bytes) for each of these sections that the file has, until it gives true.
template <typename Visit>
bool AnySection(const ElfFile& file, std::initializer_list<std::string_view> names, Visit visit) {
  return std::ranges::any_of(names, [&](std::string_view name) {
    GElf_Shdr header;
    if (gelf_getshdr(file.FindSection(name), &header) == nullptr) return false;
    const Bytes bytes = file.BytesAt(ElfAddr{header.sh_addr});
    return visit(header.sh_addr, bytes.first(std::min<uint64_t>(bytes.size(), header.sh_size)));
  });
}

// The pointers in a file's data. In a position-independent one, some linkers put them only in the
// relocations.
class FilePointers {
 public:
  explicit FilePointers(const ElfFile& file) : file_(file), size_(file.is_64_bit() ? 8 : 4) {
    for (const std::string_view name : {".rela", ".rela.dyn"}) {
      Elf_Data* data = elf_getdata(file.FindSection(name), nullptr);
      GElf_Rela entry;
      for (int index = 0; gelf_getrela(data, index, &entry) != nullptr; ++index) {
        if (GELF_R_SYM(entry.r_info) == 0) relocated_.emplace_back(entry.r_offset, entry.r_addend);
      }
    }
    std::ranges::sort(relocated_);
  }

  size_t size() const { return size_; }

  uint64_t At(uint64_t address) const {
    const auto found = std::ranges::lower_bound(relocated_, std::pair(address, uint64_t{0}));
    if (found != relocated_.end() && found->first == address) return found->second;
    return WordAt(file_.BytesAt(ElfAddr{address}), 0, size_);
  }

  // The address of a pointer to `first` that is followed by one to `second`.
  std::optional<uint64_t> FindPair(uint64_t first, uint64_t second) const {
    for (const auto& [address, value] : relocated_) {
      if (value == first && At(address + size_) == second) return address;
    }
    std::optional<uint64_t> found;
    AnySection(file_, {".go.module", ".noptrdata", ".data"}, [&](uint64_t start, Bytes bytes) {
      for (size_t at = 0; at < bytes.size() && !found; at += size_) {
        if (WordAt(bytes, at, size_) == first && At(start + at + size_) == second)
          found = start + at;
      }
      return found.has_value();
    });
    return found;
  }

 private:
  const ElfFile& file_;
  size_t size_;
  std::vector<std::pair<uint64_t, uint64_t>> relocated_;  // Addresses and their values.
};

}  // namespace

// A C linker may merge the table into another section, where the tables of embedded programs can be
// too. The real one is the one that the runtime's moduledata points to.
std::optional<GoTable> GoTable::Find(const ElfFile& file) {
  if (file.FindSection(".go.buildinfo") == nullptr) return std::nullopt;
  const FilePointers pointers(file);
  GoTable table;
  const auto is_table = [&](uint64_t address, Bytes bytes) {
    const auto module = pointers.FindPair(address, address + (bytes.size() - table.names_.size()));
    if (!module) return false;
    const auto word = [&](size_t index) { return pointers.At(*module + index * pointers.size()); };
    table.text_start_ = word(kGoModuleText);
    // Where a linker has spread the code out, offsets in the table are not distances.
    if (table.text_start_ + U32At(table.functions_, 8 * table.function_count_) !=
        word(kGoModuleCodeEnd)) {
      return false;
    }
    for (size_t index = kGoModuleFirstGuess; index < kGoModuleWords; ++index) {
      table.function_data_ = file.BytesAt(ElfAddr{word(index)});
      if (table.HasSoundInlineTrees()) return true;
    }
    table.function_data_ = {};
    return true;
  };
  const auto has_table = [&](uint64_t start, Bytes bytes) {
    constexpr std::string_view kAfterFirstByte("\xff\xff\xff\0\0", 5);
    constexpr int kMostCandidates = 64;
    int candidates = 0;
    for (size_t at = 0;
         (at = AsText(bytes).find(kAfterFirstByte, at + 1)) != std::string_view::npos;) {
      if ((start + at - 1) % 4 != 0 || !table.ReadHeader(bytes.subspan(at - 1), pointers.size()))
        continue;
      if (is_table(start + at - 1, bytes.subspan(at - 1))) return true;
      if (++candidates == kMostCandidates) break;
    }
    return false;
  };
  if (!AnySection(file, {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"}, has_table)) {
    return std::nullopt;
  }
  return table;
}

bool GoTable::ReadHeader(Bytes table, size_t word_size) {
  static constexpr Layout kLayouts[] = {
      {0xfffffff0, 0, 37, 40, 12, 16, 0, 20},  // Go 1.18
      {0xfffffff1, 36, 41, 44, 4, 8, 12, 16},  // Go 1.20
  };
  layout_ = std::ranges::find(kLayouts, U32At(table, 0), &Layout::magic);
  if (layout_ == std::end(kLayouts) || table.size() < 8 || table[7] != word_size) return false;
  const auto word = [&](size_t index) { return WordAt(table, 8 + index * word_size, word_size); };
  instruction_size_ = table[6];
  function_count_ = word(0);
  names_ = TailOf(table, word(3));
  file_offsets_ = TailOf(table, word(4));
  files_ = TailOf(table, word(5));
  values_ = TailOf(table, word(6));
  functions_ = TailOf(table, word(7));
  return function_count_ > 0 && function_count_ < functions_.size() / 8;
}

// Empty unless a name starts there.
std::string_view GoTable::NameAt(uint32_t offset) const {
  if (offset >= names_.size() || (offset > 0 && names_[offset - 1] != 0)) return {};
  return TextAt(names_, offset);
}

std::optional<GoTable::Function> GoTable::FunctionNumber(uint64_t index) const {
  constexpr uint8_t kTopFrameFlag = 1;
  constexpr uint8_t kWritesSpFlag = 2;
  const uint32_t start = U32At(functions_, 8 * index);
  const uint32_t end = U32At(functions_, 8 * index + 8);
  const Bytes record = TailOf(functions_, U32At(functions_, 8 * index + 4));
  if (end < start || record.size() < layout_->record_size || U32At(record, 0) != start) {
    return std::nullopt;
  }
  return Function{.name = NameAt(U32At(record, kGoName)),
                  .start = ElfAddr{text_start_ + start},
                  .size = end - start,
                  .start_line = layout_->start_line != 0 ? U32At(record, layout_->start_line) : 0,
                  .is_outermost = (record[layout_->flags] & kTopFrameFlag) != 0,
                  .switches_stack = (record[layout_->flags] & kWritesSpFlag) != 0,
                  .record = record};
}

std::optional<GoTable::Function> GoTable::FunctionAt(ElfAddr address) const {
  uint64_t low = 0;
  for (uint64_t high = function_count_; high - low > 1;) {
    const uint64_t middle = low + (high - low) / 2;
    (text_start_ + U32At(functions_, 8 * middle) <= Raw(address) ? low : high) = middle;
  }
  const std::optional<Function> function = FunctionNumber(low);
  return function && Raw(address) - Raw(function->start) < function->size ? function : std::nullopt;
}

// A table is pairs of varints: a zigzag change of the value, from -1, and for how many instructions
// the value holds. A change of 0 after the first pair ends it.
std::optional<int32_t> GoTable::ValueAt(uint32_t table_offset, uint64_t offset_in_function) const {
  if (table_offset == 0) return std::nullopt;
  Cursor in(TailOf(values_, table_offset));
  uint32_t value = UINT32_MAX;
  for (uint64_t end = 0; end <= offset_in_function;) {
    const bool is_first = in.position() == 0;
    const auto change = static_cast<uint32_t>(in.Varint());
    end += in.Varint() * instruction_size_;
    if (!in.ok() || (change == 0 && !is_first)) return std::nullopt;
    value += change >> 1 ^ -(change & 1);
  }
  return static_cast<int32_t>(value) >= 0 ? std::optional<int32_t>(value) : std::nullopt;
}

std::optional<int32_t> GoTable::FrameSizeAt(const Function& function, ElfAddr address) const {
  return ValueAt(U32At(function.record, kGoFrameSizes), Raw(address) - Raw(function.start));
}

// After a record come the offsets of its value tables, and then those of its function data.
std::optional<uint32_t> GoTable::InlineTreeOffset(const Function& function) const {
  const uint64_t tables = U32At(function.record, kGoValueTableCount);
  if (tables <= kGoInlineIndexTable ||
      function.record[layout_->record_size - 1] <= kGoInlineTreeData) {
    return std::nullopt;
  }
  const uint32_t offset =
      U32At(function.record, layout_->record_size + 4 * (tables + kGoInlineTreeData));
  return offset != UINT32_MAX ? std::optional(offset) : std::nullopt;
}

std::optional<GoTable::InlinedCall> GoTable::InlinedCallOf(const Function& function,
                                                           uint32_t index) const {
  const std::optional<uint32_t> tree = InlineTreeOffset(function);
  if (!tree) return std::nullopt;
  const Bytes entry = TailOf(function_data_, *tree + uint64_t{index} * layout_->call_size);
  if (entry.size() < layout_->call_size) return std::nullopt;
  const InlinedCall call{
      .function = NameAt(U32At(entry, layout_->call_name)),
      .offset_in_caller = U32At(entry, layout_->call_offset),
      .start_line = layout_->call_start_line != 0 ? U32At(entry, layout_->call_start_line) : 0};
  if (call.function.empty() || call.offset_in_caller >= function.size) return std::nullopt;
  return call;
}

// Zeros read as a call of the table's first function. That one can be inlined too, as in Go 1.24,
// but it cannot be what most functions inline.
bool GoTable::HasSoundInlineTrees() const {
  constexpr int kEnough = 32;
  int calls = 0;
  int calls_of_first = 0;
  for (uint64_t index = 0; index < function_count_ && calls < kEnough; ++index) {
    const std::optional<Function> function = FunctionNumber(index);
    if (!function || !InlineTreeOffset(*function)) continue;
    const std::optional<InlinedCall> call = InlinedCallOf(*function, 0);
    if (!call) return false;
    ++calls;
    if (call->function == NameAt(0)) ++calls_of_first;
  }
  return 2 * calls_of_first < calls;
}

std::vector<GoTable::Frame> GoTable::FramesAt(const Function& function, ElfAddr address) const {
  constexpr size_t kDeepestInlining = 256;
  const Bytes record = function.record;
  const uint32_t inline_indexes =
      InlineTreeOffset(function)
          ? U32At(record, layout_->record_size + size_t{4} * kGoInlineIndexTable)
          : 0;
  std::vector<Frame> frames;
  for (uint64_t offset = Raw(address) - Raw(function.start); frames.size() < kDeepestInlining;) {
    Frame& frame =
        frames.emplace_back(Frame{.function = function.name, .start_line = function.start_line});
    frame.line = ValueAt(U32At(record, kGoLines), offset).value_or(0);
    if (const auto file = ValueAt(U32At(record, kGoFiles), offset)) {
      frame.file =
          TextAt(files_, U32At(file_offsets_, 4 * (uint64_t{U32At(record, kGoFirstFile)} + *file)));
    }
    const std::optional<int32_t> index = ValueAt(inline_indexes, offset);
    if (!index) return frames;
    const std::optional<InlinedCall> call = InlinedCallOf(function, *index);
    if (!call) break;
    frame.function = call->function;
    frame.start_line = call->start_line;
    offset = call->offset_in_caller;
  }
  // Without the calls, the line would be another function's.
  return {{.function = function.name, .start_line = function.start_line}};
}

}  // namespace unwindfs::binary
