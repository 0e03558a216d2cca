#include "convert/handover/perf_files.h"

#include <sys/mman.h>

#include <algorithm>
#include <set>

#include "convert/base/file_io.h"
#include "convert/base/text.h"
#include "convert/binary/locator.h"
#include "convert/export/packed_tree.h"
#include "convert/export/stand_in_elf.h"
#include "convert/export/symbol_bundle.h"
#include "convert/handover/jit_layers.h"
#include "convert/perfdata/sideband.h"
#include "convert/perfdata/view_writer.h"
#include "convert/pipeline/facts.h"
#include "convert/process/process_table.h"
#include "convert/profile/selection.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::handover {
namespace {

using process::FileKind;

// A view gives a binary that had changed an id of all ones.
bool HasRealId(const process::FileIdentity& file) {
  const Bytes id = file.build_id.bytes();
  return id.size() > 1 && std::ranges::count(id, 0xff) < std::ssize(id);
}

bool HasSymbols(const binary::ElfFile& file) { return file.FindSection(".symtab") != nullptr; }

bool HasDebugInfo(const binary::ElfFile& file) {
  return HasSymbols(file) && file.FindSection(".debug_info") != nullptr;
}

// perf prints names as they are. False if the record is of another type, or needs no change.
template <typename Record>
bool EscapeName(const Record* record, std::string_view Record::*name, const perf::Attr& attr,
                ByteWriter& out) {
  if (record == nullptr) return false;
  const std::string escaped = EscapedText(record->*name);
  if (escaped == record->*name) return false;
  Record changed = *record;
  changed.*name = escaped;
  perf::WriteRecord(changed, attr, out);
  return true;
}

class Handover {
 public:
  Handover(profile::Profile& profile, const binary::BinarySearch& search)
      : profile_(profile), table_(profile.table), locator_(search, Facts()) {}

  Result<HandedOver> Write(int output_fd) && {
    jit_ = TRY(LayJitCodeIntoFiles(profile_));
    for (const profile::Module& module : table_.modules) ++namesakes_[NameOf(module)];
    symbols_.resize(table_.modules.size());
    for (const profile::Location& location : table_.locations) {
      if (location.names == nullptr) continue;
      symbols_[location.module].emplace(location.names->symbol.start, &location.names->symbol);
    }
    for (uint32_t module = 0; module < table_.modules.size(); ++module) Identify(module);
    profile::BundleFiles files = exports::BundleOf(profile_);
    for (const auto& [id, modules] : binaries_) AddBinary(id, modules, files);

    const UniqueFd view = TRY(CreateMemoryFile());
    TRY(WriteView(view.get()));
    TRY(exports::PackTree(output_fd, [&](exports::TreeSink& tree) -> Result<> {
      tree.BeginFile(std::string(kViewForPerf));
      TRY(ReadInPieces(view.get(), [&tree](Bytes bytes) { return tree.Append(bytes); }));
      return exports::AddBundle(files, Prefix(), tree);
    }));
    return HandedOver{std::move(links_), {absent_.begin(), absent_.end()}};
  }

 private:
  static std::string Prefix() { return fmt::format("{}/", profile::kBundleDirectory); }
  static std::string NameOf(const profile::Module& module) {
    return std::string(BaseName(module.identity.path));
  }

  bool IsDated() const { return profile_.metadata.clock || profile_.report.modified_ns != 0; }

  binary::RecordingFacts Facts() const {
    const perf::RecordingFiles files{.main = Duplicate(profile_.view.get())};
    const profile::SampleTimes times(profile_.metadata,
                                     static_cast<int64_t>(profile_.report.modified_ns));
    return pipeline::GatherFacts(files, profile_.metadata, IsDated() ? times.last_ns() : 0);
  }

  // perf would merge the functions of two such files that have one name.
  bool IsAtItsPathWithoutId(const profile::Module& module) {
    if (module.kind != FileKind::kFile || !module.identity.build_id.empty() || !IsDated() ||
        namesakes_[NameOf(module)] > 1 ||
        EscapedText(module.identity.path) != module.identity.path) {
      return false;
    }
    const binary::LocatedBinary found =
        locator_.LocateAgain(module.identity, {.status = BinaryStatus::kVerified});
    return found.verdict.status == BinaryStatus::kVerified && HasSymbols(*found.elf) &&
           found.elf->path() == module.identity.path;
  }

  // perf takes functions at one address for one if their files have one base name, whatever the
  // build ids. It finds these files by their ids, so they can have any path.
  std::string PathForPerf(const process::FileIdentity& file) {
    auto& numbers = numbers_by_name_[std::string(BaseName(file.path))];
    const size_t number =
        numbers.emplace(HasRealId(file) ? file.build_id.Hex() : file.path, numbers.size() + 1)
            .first->second;
    return number == 1 ? file.path : fmt::format("{}~{}", file.path, number);
  }

  void Identify(uint32_t index) {
    profile::Module& module = table_.modules[index];
    if (module.kind == FileKind::kAnonymous || module.kind == FileKind::kSpecial ||
        module.kind == FileKind::kKernelSymbol || IsAtItsPathWithoutId(module)) {
      return;
    }
    const process::FileIdentity recorded = module.identity;
    if (!HasRealId(recorded)) module.identity.build_id = MadeUpBuildId(index);
    if (module.kind == FileKind::kKernel) profile_.kernel.build_id = module.identity.build_id;
    if (module.kind == FileKind::kFile && HasRealId(recorded)) {
      binaries_[recorded.build_id].push_back(index);
    } else if (module.kind == FileKind::kFile && recorded.path.starts_with('/')) {
      absent_.insert(recorded.path);
    }
    const std::string path = module.kind == FileKind::kFile ? PathForPerf(recorded) : recorded.path;
    for_perf_.emplace(recorded, process::FileIdentity{path, module.identity.build_id});
    listed_.emplace(
        recorded.path,
        perf::BuildIdEntry{.mode = module.in_kernel ? perf::CpuMode::kKernel : perf::CpuMode::kUser,
                           .id = module.identity.build_id,
                           .path = EscapedText(path)});
  }

  // Puts the binary in the place of its stand-in, if it is at hand. perf takes the symbols of one
  // that is stripped from `debug`.
  void AddBinary(const BuildId& id, const std::vector<uint32_t>& modules,
                 profile::BundleFiles& files) {
    const process::FileIdentity& identity = table_.modules[modules[0]].identity;
    const std::unique_ptr<binary::ElfFile> elf =
        locator_.LocateAgain(identity, {.status = BinaryStatus::kVerified, .build_id = id}).elf;
    if (!elf) {
      absent_.insert(identity.path);
      return;
    }
    const std::string directory = ".binaries/" + id.Hex();
    files[".build-id/" + id.Hex().insert(2, 1, '/')] = {"../../" + directory, true};
    const auto add = [&](const char* name, const binary::ElfFile& file) {
      if (file.path().starts_with('/') && !file.path().starts_with("/proc/")) {
        links_[Prefix() + directory + name] = file.path();
      } else {
        files[directory + name].contents = AsText(file.bytes());
      }
    };
    add("/elf", *elf);
    if (HasDebugInfo(*elf)) return;
    if (const auto debug = locator_.FindDebugFile(identity, *elf, HasDebugInfo)) {
      return add("/debug", *debug);
    }
    if (HasSymbols(*elf)) return;

    std::map<uint64_t, const profile::Symbol*> named;
    for (const uint32_t module : modules) named.merge(symbols_[module]);
    std::vector<exports::StandInSymbol> symbols;
    for (const auto& [offset, symbol] : named) {
      if (const std::optional<ElfAddr> address = elf->AddressOf(FileOffset{offset})) {
        symbols.push_back({offset, Raw(*address), symbol->size, EscapedText(symbol->name)});
      }
    }
    files[directory + "/debug"].contents = AsText(exports::MakeStandInElf(
        exports::StandInKind::kUser, profile_.metadata.Text(perf::Feature::kArch), id, symbols));
  }

  static void WriteMapping(perf::Mmap mmap, const process::FileIdentity& file,
                           const perf::Attr& attr, ByteWriter& out) {
    mmap.type = perf::RecordType::kMmap2;
    mmap.misc |= perf::kMiscMmapBuildId;
    mmap.build_id = file.build_id;
    const std::string path = EscapedText(file.path);
    mmap.path = path;
    mmap.prot = PROT_READ | PROT_EXEC;
    mmap.flags = MAP_PRIVATE;
    perf::WriteRecord(mmap, attr, out);
  }

  // False if the record needs no change.
  bool RewriteMapping(perf::Mmap mmap, const process::MappedFile& file, const perf::Attr& attr,
                      ByteWriter& out) const {
    if (const auto layer = jit_.first_of.find(mmap.pid);
        file.kind == FileKind::kAnonymous && layer != jit_.first_of.end()) {
      mmap.pgoff = mmap.start;
      WriteMapping(mmap, layer->second, attr, out);
      return true;
    }
    const auto shown = for_perf_.find(file.identity);
    if (file.kind != FileKind::kFile || shown == for_perf_.end()) return false;
    WriteMapping(mmap, shown->second, attr, out);
    return true;
  }

  Result<> WriteView(int fd) const {
    perf::Metadata header = profile_.metadata;
    std::erase_if(header.build_ids,
                  [this](const perf::BuildIdEntry& entry) { return listed_.contains(entry.path); });
    for (const auto& [path, entry] : listed_) header.build_ids.push_back(entry);
    for (perf::Event& event : header.events) event.name = EscapedText(event.name);
    perf::ViewWriter writer(fd, perf::OutputMode::kFile, std::move(header));
    TRY(writer.Begin());

    process::ProcessTable processes(profile_.metadata);
    auto overlay = jit_.overlays.begin();
    ByteWriter& out = writer.records();
    TRY(profile::ReadViewRecords(profile_.view.get(), [&](const perf::Record& record) -> Result<> {
      const perf::Attr& attr = profile_.metadata.events[record.event].attr;
      if (record.type == perf::RecordType::kSample) {
        perf::Sample sample;
        TRY(perf::ParseSample(record, attr, sample));
        writer.NoteSampleTime(sample.time_ns);
        for (; overlay != jit_.overlays.end() && overlay->ordinal == sample.ordinal; ++overlay) {
          WriteMapping({.misc = static_cast<uint16_t>(perf::CpuMode::kUser),
                        .pid = sample.pid,
                        .tid = sample.tid,
                        .start = overlay->address,
                        .length = kOverlayBytes,
                        .pgoff = overlay->address,
                        .id = sample},
                       overlay->file, attr, out);
        }
      } else {
        const perf::Sideband sideband = TRY(perf::ParseSideband(record, attr));
        const std::optional<process::Mapping> mapping = TRY(processes.Apply(sideband));
        const auto* mmap = std::get_if<perf::Mmap>(&sideband);
        if (mmap && mapping && RewriteMapping(*mmap, *mapping->file, attr, out)) {
          return writer.Commit();
        }
        if (EscapeName(mmap, &perf::Mmap::path, attr, out) ||
            EscapeName(std::get_if<perf::Comm>(&sideband), &perf::Comm::name, attr, out)) {
          return writer.Commit();
        }
      }
      out.Append(record.bytes());
      return writer.Commit();
    }));
    TRY(writer.Finish());
    return {};
  }

  profile::Profile& profile_;
  profile::LocationTable& table_;
  const binary::BinaryLocator locator_;
  JitLayers jit_;
  std::map<std::string, int> namesakes_;                             // By base name.
  std::vector<std::map<uint64_t, const profile::Symbol*>> symbols_;  // By module and start.
  std::map<BuildId, std::vector<uint32_t>> binaries_;                // The modules of each real id.
  std::map<std::string, std::map<std::string, size_t>> numbers_by_name_;
  std::map<process::FileIdentity, process::FileIdentity> for_perf_;  // By what the view says.
  std::map<std::string, perf::BuildIdEntry> listed_;                 // By path.
  OutsideLinks links_;
  std::set<std::string> absent_;
};

}  // namespace

Result<HandedOver> WriteFilesForPerf(profile::Profile profile, const binary::BinarySearch& search,
                                     int output_fd) {
  TRY(profile::ReadSamples(profile, profile::ProfileDetail::kLocations));
  return Handover(profile, search).Write(output_fd);
}

}  // namespace unwindfs::handover
