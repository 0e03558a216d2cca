#include "convert/symbols/binary_names.h"

#include <algorithm>
#include <string>
#include <vector>

#include "convert/base/log.h"
#include "convert/binary/regular_file.h"
#include "convert/cfi/function_bounds.h"
#include "convert/symbols/go_names.h"
#include "convert/symbols/plt_table.h"
#include "convert/symbols/source_lookup.h"
#include "convert/symbols/split_dwarf.h"

namespace unwindfs::symbols {
namespace {

// A caller is looked up one byte before its return address, which is these functions' first.
bool IsReturnedToWithoutACall(std::string_view name) {
  return name == "__restore_rt" || name == "__restore" || name == "__start_context" ||
         name == "__startcontext" || name.ends_with("kernel_rt_sigreturn");
}

std::unique_ptr<binary::ElfFile> FindSharedFile(const BuildId& id, std::string_view named,
                                                const binary::ElfFile& debug_file,
                                                const binary::BinarySearch& search) {
  if (id.empty()) return nullptr;
  const auto accept = [&](const UniqueFd& fd, const std::string& path) {
    std::unique_ptr<binary::ElfFile> file = fd ? binary::ElfFile::FromFd(fd.get(), path) : nullptr;
    if (file && !file->build_id().Matches(id)) file.reset();
    return file;
  };
  const std::string by_id = "/usr/lib/debug/.build-id/" + id.Hex().insert(2, "/") + ".debug";
  std::vector<std::string> paths = {by_id};
  if (named.starts_with('/')) {
    paths.emplace_back(named);
  } else {
    // It is relative to the debug file itself, not to the link by which that was found.
    const std::unique_ptr<char, decltype(&std::free)> real(
        realpath(debug_file.path().c_str(), nullptr), &std::free);
    const std::string own = real ? real.get() : debug_file.path();
    paths.push_back(own.substr(0, own.rfind('/') + 1).append(named));
  }
  for (const std::string& root : search.symfs) {
    paths.push_back(root + by_id);
    paths.push_back(root + "/" + std::string(named));
  }
  for (const std::string& path : paths) {
    if (auto file = accept(binary::OpenRegularFile(path), path)) return file;
  }
  return search.download ? accept(search.download(id, binary::Artifact::kDebugInfo), by_id)
                         : nullptr;
}

// `places` are addresses and their file offsets.
void AddFunctionStarts(const binary::ElfFile& file,
                       std::span<const std::pair<ElfAddr, uint64_t>> places,
                       profile::ModuleNames& names) {
  std::optional<cfi::FunctionBounds> functions;
  for (const auto& [address, offset] : places) {
    if (names.Find(offset) != nullptr || names.FunctionStart(offset)) continue;
    if (!functions) functions.emplace(file);
    const std::optional<ElfAddr> start = functions->StartOf(address);
    if (start && Raw(address) - Raw(*start) <= offset)
      names.AddFunctionStart(offset, offset - (Raw(address) - Raw(*start)));
  }
}

}  // namespace

void NameBinary(const BinaryToName& binary, const NameFiles& files,
                std::span<const uint64_t> offsets, const NameHelpers& helpers,
                profile::ModuleNames& names) {
  const binary::ElfFile* elf = files.elf.get();
  const SymbolTable& symbols = files.symbols;
  PltTable plt(*elf, symbols);

  std::vector<std::pair<ElfAddr, uint64_t>> places;
  for (const uint64_t offset : offsets) {
    if (const auto address = elf->AddressOf(FileOffset{offset})) {
      places.emplace_back(*address, offset);
    }
  }
  std::sort(places.begin(), places.end());
  std::vector<ElfAddr> addresses;
  addresses.reserve(places.size());
  for (const auto& place : places) addresses.push_back(place.first);

  // A symbol table's name is the one that perf shows, so DWARF's is only the fallback.
  const auto add = [&](size_t index, profile::AddressNames found) {
    helpers.on_address();
    const auto [address, offset] = places[index];
    const std::optional<PltStub> stub = plt.Find(address);
    if (stub) {
      found.symbol = {stub->name, stub->start, stub->size};
    } else if (const SymbolTable::Entry* entry = symbols.Find(address)) {
      found.symbol = {entry->name, entry->start,
                      entry->size != 0 ? entry->size : entry->limit - entry->start};
    } else if (const SymbolTable::Entry* next = symbols.Find(ElfAddr{Raw(address) + 1});
               next != nullptr && IsReturnedToWithoutACall(next->name)) {
      found.symbol = {next->name, Raw(address), 1};
    }
    if (found.symbol.name.empty()) return;
    found.symbol.elf_bias = Raw(address) - offset;
    found.symbol.start -= found.symbol.elf_bias;
    names.Add(offset, std::move(found));
  };

  const binary::ElfFile& sources = files.sources();
  if (HasDwarf(sources)) {
    const auto find_shared = [&](const BuildId& id, std::string_view path) {
      return FindSharedFile(id, path, sources, helpers.search);
    };
    // perf's cache has the binary, but not what lay beside it.
    const auto find_packaged = [&] {
      if (HasDwarfPackage(sources.path())) return sources.path();
      const auto is_packaged = [](const binary::ElfFile& copy) {
        return HasDwarf(copy) && HasDwarfPackage(copy.path());
      };
      const auto copy =
          helpers.locator.FindDebugFile(binary.identity, *elf, is_packaged, binary.pid);
      return copy ? copy->path() : std::string();
    };
    const std::string unread =
        LookUpSources(sources, files.unpacked.get(), addresses, {find_shared, find_packaged}, add);
    if (!unread.empty()) Log(LogLevel::kWarning, "{} has {}", binary.identity.path, unread);
  }
  const std::optional<binary::GoTable> go = binary::GoTable::Find(*elf);
  for (size_t index = 0; index < places.size(); ++index) {
    if (names.Find(places[index].second) != nullptr) continue;
    add(index, go ? GoNamesAt(*go, addresses[index]) : profile::AddressNames());
  }
  AddFunctionStarts(*elf, places, names);
}

}  // namespace unwindfs::symbols
