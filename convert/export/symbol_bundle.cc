#include "convert/export/symbol_bundle.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "convert/base/text.h"
#include "convert/export/export.h"
#include "convert/export/stand_in_elf.h"
#include "convert/export/tar_file.h"
#include "convert/profile/kernel.h"

namespace unwindfs::exports {
namespace {

using SymbolsByOffset = std::map<uint64_t, StandInSymbol>;

// One file of the bundle. A binary may be several modules, under different paths.
struct BundledBinary {
  const profile::Module* module = nullptr;
  SymbolsByOffset symbols;
};

std::vector<StandInSymbol> InOrder(const SymbolsByOffset& symbols) {
  std::vector<StandInSymbol> ordered;
  ordered.reserve(symbols.size());
  for (const auto& entry : symbols) ordered.push_back(entry.second);
  return ordered;
}

// A directory name that cannot be mistaken for another entry of the bundle, on any filesystem.
std::string DirectoryName(std::string_view path) {
  std::string name(BaseName(path).substr(0, 100));
  const auto is_odd = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) == 0 &&
           std::string_view("._+-~[]").find(c) == std::string_view::npos;
  };
  std::replace_if(name.begin(), name.end(), is_odd, '_');
  const bool is_taken = name.empty() || name.starts_with('.') || name.ends_with(".map") ||
                        name == "symfs" || name == "kallsyms";
  return is_taken ? "_" + name : name;
}

class BundleWriter {
 public:
  explicit BundleWriter(const profile::Profile& profile) : profile_(profile) {}

  profile::BundleFiles Write() && {
    for (const profile::Location& location : profile_.table.locations) {
      if (location.names != nullptr) Collect(location);
    }
    WriteKernel();
    for (const auto& [id, binary] : by_build_id_) {
      const bool is_module = binary.module->kind == process::FileKind::kKernelModule;
      const std::string directory = Link(DirectoryName(binary.module->identity.path), id);
      PutElf(directory + (binary.module->kind == process::FileKind::kVdso ? "/vdso" : "/elf"),
             is_module ? StandInKind::kKernelModule : UserKind(), id, InOrder(binary.symbols));
    }
    WriteSymfs();
    for (const auto& [pid, hits] : jit_hits_) {
      Put(fmt::format("perf-{}.map", pid), JitMapText(hits));
    }
    return std::move(files_);
  }

 private:
  StandInKind UserKind() const {
    return profile_.report.policy == sanitize::Policy::kAnonymous
               ? StandInKind::kUserWithoutAddresses
               : StandInKind::kUser;
  }

  void Collect(const profile::Location& location) {
    const profile::Module& module = profile_.table.modules[location.module];
    const profile::Symbol& symbol = location.names->symbol;
    const uint64_t start = location.offset - location.offset_in_symbol;
    const auto add = [&](SymbolsByOffset& symbols, uint64_t address) {
      if (!symbols.contains(start))
        symbols[start] = {start, address, symbol.size, EscapedText(symbol.name)};
    };
    if (module.kind == process::FileKind::kKernelSymbol) return;
    if (module.kind == process::FileKind::kAnonymous) {
      const profile::Location*& hit =
          jit_hits_[module.mapper_pid].emplace(location.offset, &location).first->second;
      // A map has no times, so it cannot name an address that held several functions.
      if (hit != nullptr && hit->names->symbol.name != symbol.name) hit = nullptr;
      return;
    }
    if (module.kind == process::FileKind::kKernel) return add(kernel_, module.AddressOf(start));
    if (module.kind == process::FileKind::kKernelModule) {
      add(kernel_modules_[location.module], module.AddressOf(start));
    }
    BundledBinary* binary = nullptr;
    if (module.identity.build_id.bytes().size() > 1) {
      binary = &by_build_id_[module.identity.build_id];
    } else if (module.kind == process::FileKind::kFile) {
      binary = &by_path_[profile::SymfsPath(module.identity.path)];
    }
    if (binary == nullptr) return;
    if (binary->module == nullptr) binary->module = &module;
    add(binary->symbols, start + symbol.elf_bias);
  }

  // A function may have been partly replaced by a later one, or in an anonymous view lie in several
  // mappings that have moved apart. So that no two lines overlap, each ends at its last hit.
  std::string JitMapText(const std::map<uint64_t, const profile::Location*>& hits) const {
    const auto start_of = [](const profile::Location& hit) {
      return hit.offset - hit.offset_in_symbol;
    };
    std::string text;
    uint64_t free_from = 0;
    for (auto hit = hits.begin(); hit != hits.end(); ++hit) {
      if (hit->second == nullptr) {
        free_from = hit->first + 1;
        continue;
      }
      const profile::Location& last = *hit->second;
      const auto next = std::next(hit);
      if (next != hits.end() && next->second != nullptr &&
          next->second->names->symbol == last.names->symbol &&
          start_of(*next->second) == start_of(last)) {
        continue;
      }

      const uint64_t start = std::max(start_of(last), free_from);
      free_from = std::min(last.offset + (last.is_before_return ? 2 : 1),
                           next != hits.end() ? next->first : UINT64_MAX);
      // perf skips a line whose name is shorter than this.
      text += fmt::format("{:x} {:x} {:<3}\n", start, free_from - start,
                          EscapedText(last.names->symbol.name));
    }
    return text;
  }

  std::string KallsymsText() const {
    std::string text;
    const auto put = [&text](const SymbolsByOffset& symbols, const std::string& suffix) {
      for (const auto& [offset, symbol] : symbols) {
        text += fmt::format("{:016x} T {}{}\n", symbol.address, symbol.name, suffix);
        if (symbols.contains(offset + symbol.size)) continue;
        text += fmt::format("{:016x} t {}{}\n", symbol.address + symbol.size,
                            profile::kUnsampledSymbol, suffix);
      }
    };
    text += fmt::format("{:016x} T {}\n", profile_.kernel.reference_address,
                        EscapedText(profile_.kernel.reference));
    put(kernel_, "");
    for (const auto& [module, symbols] : kernel_modules_) {
      put(symbols,
          "\t[" +
              EscapedText(profile::KernelModuleName(profile_.table.modules[module].identity.path)) +
              "]");
    }
    return text;
  }

  void WriteKernel() {
    if (kernel_.empty() && kernel_modules_.empty()) return;
    const profile::RecordedKernel& kernel = profile_.kernel;
    if (kernel.build_id.bytes().size() <= 1) return Put("kallsyms", KallsymsText());
    const std::string directory = Link("[kernel.kallsyms]", kernel.build_id);
    Put(directory + "/kallsyms", KallsymsText());
    // On the kernel that was recorded, perf prefers /proc/kallsyms to that copy, even when it shows
    // the reader only zeros. But it prefers a vmlinux to both.
    std::vector<StandInSymbol> symbols = InOrder(kernel_);
    symbols.insert(symbols.begin(), {0, kernel.reference_address, kernel_.contains(0) ? 0U : 1U,
                                     EscapedText(kernel.reference)});
    PutElf(directory + "/elf", StandInKind::kKernel, kernel.build_id, symbols);
  }

  // perf would give every binary at such a path the names of the one stand-in there.
  void DropSharedPaths() {
    for (const profile::Module& module : profile_.table.modules) {
      if (module.kind != process::FileKind::kFile || !module.identity.build_id.empty()) continue;
      const auto bundled = by_path_.find(profile::SymfsPath(module.identity.path));
      if (bundled == by_path_.end()) continue;
      if (bundled->second.module->identity.path != module.identity.path) by_path_.erase(bundled);
    }
  }

  void WriteSymfs() {
    by_path_.erase("");
    DropSharedPaths();
    bool has_any = false;
    for (const auto& [path, binary] : by_path_) {
      // One recording can have a path as a file, and later as a directory.
      const auto below = by_path_.lower_bound(path + "/");
      if (below != by_path_.end() && below->first.starts_with(path + "/")) continue;
      PutElf(path, UserKind(), {}, InOrder(binary.symbols));
      has_any = true;
    }
    // With --symfs, perf looks for its build-id cache there.
    if (has_any && has_links_) files_["symfs/.debug/.build-id"] = {"../../.build-id", true};
  }

  std::string Link(const std::string& name, const BuildId& id) {
    std::string directory = name + "/" + id.Hex();
    files_[".build-id/" + id.Hex().insert(2, 1, '/')] = {"../../" + directory, true};
    has_links_ = true;
    return directory;
  }

  void PutElf(const std::string& path, StandInKind kind, const BuildId& id,
              const std::vector<StandInSymbol>& symbols) {
    Put(path,
        AsText(MakeStandInElf(kind, profile_.metadata.Text(perf::Feature::kArch), id, symbols)));
  }

  void Put(const std::string& path, std::string_view contents) { files_[path].contents = contents; }

  const profile::Profile& profile_;
  profile::BundleFiles files_;
  SymbolsByOffset kernel_;
  std::map<uint32_t, SymbolsByOffset> kernel_modules_;
  std::map<BuildId, BundledBinary> by_build_id_;
  std::map<std::string, BundledBinary> by_path_;
  std::map<uint32_t, std::map<uint64_t, const profile::Location*>>
      jit_hits_;  // By pid, then by address.
  bool has_links_ = false;
};

}  // namespace

profile::BundleFiles BundleOf(const profile::Profile& profile) {
  return BundleWriter(profile).Write();
}

Result<> AddBundle(const profile::BundleFiles& files, std::string_view prefix, TreeSink& tree) {
  for (const auto& [name, file] : files) {
    const std::string path = std::string(prefix) + name;
    if (file.is_link) {
      tree.AddSymlink(path, file.contents);
    } else {
      tree.BeginFile(path);
      TRY(tree.Append(AsBytes(file.contents)));
    }
  }
  return {};
}

Result<> WriteBundleTree(const ExportInput& input, TreeSink& tree) {
  return AddBundle(BundleOf(input.profile), "", tree);
}

Result<> WriteBundle(const ExportInput& input, int fd) {
  return WriteTarZst({}, "", BundleOf(input.profile), fd);
}

}  // namespace unwindfs::exports
