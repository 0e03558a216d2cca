#include "convert/profile/perf_symbols.h"

#include <elf.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "convert/base/cursor.h"
#include "convert/base/text.h"
#include "convert/profile/bundle_files.h"

namespace unwindfs::profile {
namespace {

// Consumes a number and the character after it.
std::optional<uint64_t> TakeNumber(std::string_view& text, int base, char next) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end == text.end() || *end != next) return std::nullopt;
  text.remove_prefix(end - text.begin() + 1);
  return value;
}

// "start size name", where a short name is padded with spaces.
std::optional<std::vector<Symbol>> JitMapSymbols(std::string_view text) {
  std::vector<Symbol> symbols;
  while (!text.empty()) {
    std::string_view line = TakeUntil('\n', text);
    const std::optional<uint64_t> start = TakeNumber(line, 16, ' ');
    const std::optional<uint64_t> size = TakeNumber(line, 16, ' ');
    if (!start || !size) return std::nullopt;
    if (line.size() == 3) line = line.substr(0, line.find_last_not_of(' ') + 1);
    symbols.push_back({.name = line, .start = *start, .size = *size});
  }
  return symbols;
}

// "address type name\t[module]". The first line is the reference symbol, and each function ends
// where the next line starts.
std::optional<std::vector<Symbol>> KallsymsSymbols(std::string_view text) {
  std::vector<Symbol> symbols;
  bool is_open = false;
  for (bool is_first = true; !text.empty(); is_first = false) {
    std::string_view line = TakeUntil('\n', text);
    const std::optional<uint64_t> address = TakeNumber(line, 16, ' ');
    if (!address || line.size() < 2) return std::nullopt;
    if (is_open) symbols.back().size = *address - std::min(*address, symbols.back().start);
    is_open = !is_first && line.starts_with("T ");
    if (is_open)
      symbols.push_back({.name = line.substr(2, line.find('\t') - 2), .start = *address});
  }
  return symbols;
}

template <typename T>
std::vector<T> TableAt(Bytes file, uint64_t offset, uint64_t count) {
  Cursor in(file);
  in.Skip(offset);
  std::vector<T> table(in.ok() ? in.Count(count, sizeof(T)) : 0);
  for (T& entry : table) entry = Load<T>(in.Take(sizeof(T)).data());
  return table;
}

// The layout is that of export/stand_in_elf.cc.
std::optional<std::vector<Symbol>> StandInSymbols(Bytes file) {
  const auto header = TableAt<Elf64_Ehdr>(file, 0, 1);
  if (header.empty() || !AsText(file).starts_with(ELFMAG)) return std::nullopt;
  const auto sections = TableAt<Elf64_Shdr>(file, header[0].e_shoff, header[0].e_shnum);
  const auto find = [&sections](uint32_t type) {
    return std::ranges::find(sections, type, &Elf64_Shdr::sh_type);
  };
  const auto table = find(SHT_SYMTAB);
  if (table == sections.end() || table->sh_link >= sections.size() ||
      find(SHT_PROGBITS) != sections.end()) {
    return std::nullopt;
  }
  const bool hides_addresses = find(SHT_DYNSYM) != sections.end();
  std::vector<Symbol> symbols;
  for (const Elf64_Sym& entry :
       TableAt<Elf64_Sym>(file, table->sh_offset, table->sh_size / sizeof(Elf64_Sym))) {
    if (entry.st_shndx == SHN_UNDEF) continue;
    Cursor in(file);
    in.Skip(sections[table->sh_link].sh_offset);
    in.Skip(entry.st_name);
    const std::string_view name = in.CString();
    if (!in.ok() || entry.st_shndx >= sections.size()) return std::nullopt;
    const Elf64_Shdr& code = sections[entry.st_shndx];
    const uint64_t bias = code.sh_addr - code.sh_offset;
    symbols.push_back({.name = name,
                       .start = entry.st_value - bias,
                       .size = entry.st_size,
                       .elf_bias = bias == 0 && hides_addresses ? kHiddenElfBias : bias});
  }
  return symbols;
}

// The bundle's files, by what a module knows of its own.
class SymbolFinder {
 public:
  Result<> Add(const std::string& path, std::string_view contents) {
    std::optional<SymbolFile> file = ParseSymbolFile(path, contents);
    if (!file) return Fail("it is damaged: one of its files of symbols is malformed");
    const std::string_view directory = std::string_view{path}.substr(0, path.rfind('/'));
    std::string key(path.starts_with("symfs/") ? path : BaseName(directory));
    if (file->kind == SymbolFile::Kind::kKallsyms) key = "kallsyms";
    Entry& entry = entries_[key];
    entry.is_hit.assign(file->symbols.size(), false);
    entry.symbols = std::move(file->symbols);
    return {};
  }

  // Its start is an offset in the module.
  std::optional<Symbol> Find(const Module& module, uint64_t offset) {
    const bool has_id = module.identity.build_id.bytes().size() > 1;
    if (module.in_kernel) {
      // kallsyms has the symbols of the kernel's stand-ins too.
      if (has_id) entries_.erase(module.identity.build_id.Hex());
      std::optional<Symbol> symbol = FindIn("kallsyms", module.AddressOf(offset));
      if (symbol) symbol->start -= module.AddressOf(0);
      return symbol;
    }
    if (module.kind == process::FileKind::kAnonymous) {
      return FindIn(fmt::format("perf-{}.map", module.mapper_pid), offset);
    }
    return FindIn(has_id ? module.identity.build_id.Hex() : SymfsPath(module.identity.path),
                  offset);
  }

  bool AllWereHit() const {
    return std::ranges::all_of(entries_, [](const auto& entry) {
      return std::ranges::count(entry.second.is_hit, false) == 0;
    });
  }

 private:
  struct Entry {
    std::vector<Symbol> symbols;
    std::vector<uint8_t> is_hit;
  };
  static constexpr ptrdiff_t kMaxNesting = 8;

  std::optional<Symbol> FindIn(const std::string& key, uint64_t address) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return std::nullopt;
    auto& [symbols, is_hit] = found->second;
    const ptrdiff_t past =
        std::ranges::upper_bound(symbols, address, {}, &Symbol::start) - symbols.begin();
    std::optional<Symbol> innermost;
    for (ptrdiff_t at = past - 1; at >= std::max<ptrdiff_t>(0, past - kMaxNesting); --at) {
      if (address - symbols[at].start >= std::max<uint64_t>(symbols[at].size, 1)) continue;
      is_hit[at] = 1;
      if (!innermost) innermost = symbols[at];
    }
    return innermost;
  }

  std::map<std::string, Entry> entries_;
};

}  // namespace

std::optional<SymbolFile> ParseSymbolFile(std::string_view path, std::string_view contents) {
  SymbolFile file;
  std::optional<std::vector<Symbol>> symbols;
  if (std::string_view rest = path; path.starts_with("perf-") && path.find('/') == path.npos) {
    rest.remove_prefix(5);
    const std::optional<uint64_t> pid = TakeNumber(rest, 10, '.');
    if (!pid || rest != "map") return std::nullopt;
    file = {.kind = SymbolFile::Kind::kJitMap, .pid = static_cast<uint32_t>(*pid)};
    symbols = JitMapSymbols(contents);
  } else if (BaseName(path) == "kallsyms" && !path.starts_with("symfs/")) {
    file.kind = SymbolFile::Kind::kKallsyms;
    symbols = KallsymsSymbols(contents);
  } else {
    symbols = StandInSymbols(AsBytes(contents));
  }
  if (!symbols) return std::nullopt;
  file.symbols = *std::move(symbols);
  std::ranges::stable_sort(file.symbols, {}, &Symbol::start);
  return file;
}

Result<std::optional<Names>> NamesOfSymbolFiles(const BundleFiles& files,
                                                const LocationTable& table) {
  SymbolFinder finder;
  for (const auto& [path, file] : files) {
    // The kernel's stand-in is there even when only its modules were hit.
    const bool is_kernel = path.starts_with(process::kKernelPath) && path.ends_with("/elf");
    if (!file.is_link && !is_kernel) TRY(finder.Add(path, file.contents));
  }
  Names names;
  for (const Location& location : table.locations) {
    const Module& module = table.modules[location.module];
    if (module.is_unknown() || module.kind == process::FileKind::kKernelSymbol) continue;
    if (const std::optional<Symbol> symbol = finder.Find(module, location.offset)) {
      names[ModuleKey(module)].Add(location.offset, {.symbol = *symbol});
    }
  }
  if (!finder.AllWereHit()) return std::nullopt;
  return names;
}

std::string SymfsPath(std::string_view path) {
  std::string rooted = std::string(path.starts_with('/') ? "" : "/").append(path);
  // A view tells a second binary at one path from the first by a spelling such as /bin/./app.
  for (const std::string_view detour : {"/./", "//"}) {
    for (size_t at = 0; (at = rooted.find(detour, at)) != std::string::npos;) {
      rooted.erase(at, detour.size() - 1);
    }
  }
  const std::string closed = rooted + "/";
  for (const std::string_view odd : {"//", "/./", "/../", "/.debug/"}) {
    if (closed.find(odd) != std::string::npos) return "";
  }
  for (size_t at = 0; at < rooted.size(); at = closed.find('/', at + 1)) {
    if (closed.find('/', at + 1) - at > 255) return "";
  }
  return rooted.size() < 2048 && EscapedText(rooted) == rooted ? "symfs" + rooted : "";
}

}  // namespace unwindfs::profile
