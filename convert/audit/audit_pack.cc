#include "convert/audit/audit_pack.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>

#include "convert/audit/tally.h"
#include "convert/base/file_io.h"
#include "convert/base/text.h"
#include "convert/export/export.h"
#include "convert/export/pack.h"
#include "convert/profile/bundle.h"
#include "convert/profile/manifest.h"
#include "convert/profile/pack_reader.h"
#include "convert/profile/perf_symbols.h"
#include "convert/profile/view_reader.h"
#include "convert/sanitize/anonymizer.h"
#include "convert/sanitize/anonymous_names.h"

namespace unwindfs::audit {
namespace {

class BundleInspector {
 public:
  explicit BundleInspector(Tally& tally) : tally_(tally) {}

  Result<> Inspect(const profile::BundleFiles& files) {
    const std::optional<profile::Manifest> manifest = TRY(profile::ReadManifest(files));
    for (const auto& [path, file] : files) {
      if (file.is_link) {
        tally_.Add(Leak::kBuildIds, path.starts_with(".build-id/") ? 1 : 0);
        tally_.Add(Leak::kOtherFiles, file.contents.starts_with("../../") ? 0 : 1);
      } else if (path != profile::kManifestPath) {
        InspectFile(path, file.contents);
      }
    }
    if (manifest) InspectManifest(*manifest);
    return {};
  }

 private:
  void InspectFile(std::string_view path, std::string_view contents) {
    using Kind = profile::SymbolFile::Kind;
    const std::optional<profile::SymbolFile> file = profile::ParseSymbolFile(path, contents);
    if (!file) return tally_.Add(Leak::kOtherFiles);
    if (path.starts_with("symfs/")) Path(path.substr(6));
    if (file->kind == Kind::kJitMap) Pid(file->pid);
    tally_.Add(Leak::kSymbols, file->symbols.size());
    for (const profile::Symbol& symbol : file->symbols) {
      Function(symbol.name, file->kind == Kind::kJitMap);
      if (file->kind != Kind::kStandIn) {
        Address(symbol.start);
      } else if (path.starts_with(process::kKernelPath)) {
        Address(symbol.start + symbol.elf_bias);
      } else {
        Bias(symbol);
      }
    }
  }

  void InspectManifest(const profile::Manifest& manifest) {
    tally_.AddIfSet(Leak::kClock, manifest.report.modified_ns);
    for (const profile::LibraryReport& library : manifest.report.libraries) {
      if (library.kind != process::FileKind::kAnonymous) Path(library.path);
    }
    const profile::Names all = profile::DecodeNames(manifest.names).value();
    for (const auto& [key, module] : all) {
      const bool is_jit = key.starts_with("jit ");
      if (is_jit) Pid(std::strtoul(key.c_str() + 4, nullptr, 10));
      Path(key);
      module.ForEach([&](uint64_t address, const profile::AddressNames& names) {
        if (is_jit) Address(address);
        Bias(names.symbol);
        Function(names.symbol.name, is_jit);
        Path(names.source.file);
        for (const profile::InlinedFrame& frame : names.inlined) {
          Function(frame.function, is_jit);
          Path(frame.source.file);
        }
      });
    }
  }

  void Path(std::string_view path) { tally_.Add(Leak::kPaths, BaseName(path) != path ? 1 : 0); }
  void Pid(uint64_t pid) { tally_.Add(Leak::kPids, pid < sanitize::kFirstSyntheticPid ? 1 : 0); }
  // A program that is not position-independent runs at the addresses that it was linked for.
  void Bias(const profile::Symbol& symbol) {
    tally_.Add(Leak::kCodeAddresses, symbol.elf_bias > profile::kHiddenElfBias ? 1 : 0);
  }
  void Address(uint64_t address) {
    const bool is_synthetic = (address >= sanitize::kSyntheticUserStart - kSlack &&
                               address <= sanitize::kSyntheticUserEnd) ||
                              (address >= sanitize::kSyntheticKernelStart - kSlack &&
                               address <= sanitize::kSyntheticKernelEnd);
    tally_.Add(Leak::kCodeAddresses, is_synthetic ? 0 : 1);
  }
  void Function(std::string_view name, bool is_jit) {
    if (name.empty()) return;
    const std::string allowed =
        is_jit ? sanitize::AnonymousJitName(name) : sanitize::AnonymousFunctionName(name);
    tally_.Add(Leak::kPaths, allowed != name ? 1 : 0);
  }

  // A function, or the kernel's reference symbol, may start before the mapping that it was hit in.
  static constexpr uint64_t kSlack = uint64_t{1} << 30;

  Tally& tally_;
};

// Whether a pack's flame graph or report is what its view and bundle give, and so reveals no more.
Result<bool> IsExportOf(int view_fd, const profile::Bundle& bundle, const exports::Format& format,
                        std::string_view contents) {
  if (!bundle.report) return false;
  exports::ExportRequest request{
      .view_fd = view_fd, .report = *bundle.report, .find_names = [&](const profile::Profile&) {
        return profile::DecodeNames(bundle.names).value();
      }};
  std::vector<std::string> events = {""};
  if (format.has_one_event) {
    for (const perf::Event& event : TRY(profile::ReadViewMetadata(view_fd)).events) {
      events.push_back(profile::EventName(event));
    }
    events.insert(events.end(), {"wall", "off-cpu"});
  }
  for (std::string& event : events) {
    request.event = std::move(event);
    const UniqueFd made = TRY(CreateMemoryFile());
    if (!exports::ExportFile(format, request, made.get())) continue;
    lseek(made.get(), 0, SEEK_SET);
    if (ReadToEnd(made.get(), contents.size()).value_or("") == contents) return true;
  }
  return false;
}

Result<> InspectOtherFiles(const profile::PackContents& pack,
                           const std::optional<profile::Bundle>& bundle, Tally& tally) {
  for (const auto& [path, file] : pack.others) {
    bool is_known =
        BaseName(path) == exports::kPackReadmePath && file.contents == exports::kPackReadme;
    for (const std::string_view name : exports::kPackedFormats) {
      const exports::Format& format = exports::FormatNamed(name);
      if (!bundle || BaseName(path) != format.file_name) continue;
      is_known = TRY(IsExportOf(pack.view.get(), *bundle, format, file.contents));
    }
    tally.Add(Leak::kOtherFiles, is_known ? 0 : 1);
  }
  tally.Add(Leak::kHost, pack.named_owners);
  return {};
}

Result<profile::PackContents> ReadAuditedParts(const perf::RecordingFiles& files) {
  if (!files.bundle) {
    std::optional<profile::PackContents> pack = TRY(profile::ReadPack(files.main.get()));
    if (pack && (pack->view || pack->bundle)) return *std::move(pack);
    if (pack) return Fail("this holds neither a perf.data nor a bundle");
    return profile::PackContents{.view = UniqueFd(fcntl(files.main.get(), F_DUPFD_CLOEXEC, 0))};
  }
  Result<std::optional<profile::PackContents>> bundle = profile::ReadPack(files.bundle.get());
  if (bundle && (!*bundle || !(*bundle)->bundle))
    bundle = Fail("it is damaged, or is not a bundle");
  if (!bundle) return InContext("bundle " + files.bundle_name, bundle.error());
  (*bundle)->view.Reset(fcntl(files.main.get(), F_DUPFD_CLOEXEC, 0));
  return **std::move(bundle);
}

}  // namespace

Result<AuditReport> AuditPack(const perf::RecordingFiles& files,
                              const sanitize::ViewOptions& options) {
  profile::PackContents pack = TRY(ReadAuditedParts(files));
  Tally tally;
  std::optional<profile::Bundle> bundle;
  if (pack.bundle) {
    const Result<> inspected = BundleInspector(tally).Inspect(*pack.bundle);
    if (!inspected && files.bundle)
      return InContext("bundle " + files.bundle_name, inspected.error());
    TRY(Result<>(inspected));
    if (pack.view) {
      bundle = profile::MatchBundle(*pack.bundle, pack.view.get()).value_or(std::nullopt);
      tally.Add(Leak::kForeignBundle, bundle ? 0 : 1);
    }
  }
  TRY(InspectOtherFiles(pack, bundle, tally));
  AuditReport report{.policy = options.policy, .findings = tally.Findings(options.policy)};
  if (pack.view) report = TRY(Audit({.main = std::move(pack.view)}, options, tally));
  report.is_pack = pack.bundle.has_value();
  return report;
}

}  // namespace unwindfs::audit
