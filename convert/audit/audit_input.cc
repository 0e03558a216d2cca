
// Audits the parts of a pack, or a view with its bundle.
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <string_view>

#include "convert/audit/audit.h"
#include "convert/audit/names_inspector.h"
#include "convert/base/file_io.h"
#include "convert/base/result.h"
#include "convert/base/text.h"
#include "convert/export/export.h"
#include "convert/export/formats.h"
#include "convert/profile/bundle.h"
#include "convert/profile/open.h"
#include "convert/profile/pack_reader.h"
#include "convert/profile/perf_symbols.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::audit {
namespace {

// Knows unwindfs's own exports by their first bytes, since people ask to audit what they will send.

std::string_view KindOfGzipFile(Blob& start) {
  Blob head(16);
  z_stream stream{.next_in = start.data(),
                  .avail_in = static_cast<uInt>(start.size()),
                  .next_out = head.data(),
                  .avail_out = static_cast<uInt>(head.size())};
  if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK) return "";
  inflate(&stream, Z_SYNC_FLUSH);
  inflateEnd(&stream);
  const uint8_t first = head[0];
  // A protocol buffer starts with the tag of a field, and pprof's are messages or numbers.
  const bool is_tag = first >= 8 && first < 0x78 && (first % 8 == 0 || first % 8 == 2);
  if (AsText(head).starts_with("{\"profile\":")) return "a file of rows";
  if (first == '{') return "a profile for the Firefox Profiler";
  return is_tag && first != 'P' ? "a pprof profile" : "";
}

std::string_view KindOfExport(int fd) {
  if (faccessat(fd, "metadata", F_OK, 0) == 0 && faccessat(fd, "perf_stream_0", F_OK, 0) == 0) {
    return "a CTF trace";
  }
  Blob start(64 << 10);
  start.resize(ReadFullAt(fd, start, 0).value_or(0));
  const std::string_view text = AsText(start);
  if (text.starts_with("\x1f\x8b")) return KindOfGzipFile(start);
  if (text.empty() || text.find('\0') != std::string_view::npos) return "";
  if (text.starts_with("<?xml") && text.find("<svg") != std::string_view::npos) {
    return "a flame graph";
  }
  if (text.starts_with("<!DOCTYPE html>")) return "a web page";
  if (text.starts_with("{\n  \"version\"")) return "a profile's report";
  if (text.starts_with("{\n  \"event\"")) return "a table of `top`";
  if (text.find("\n\t") != std::string_view::npos) return "the text of `perf script`";
  const std::string_view line = text.substr(0, text.find('\n'));
  const size_t weight = line.find_last_not_of("0123456789");
  if (weight != std::string_view::npos && weight + 1 < line.size() && line[weight] == ' ') {
    return line.find(';') != std::string_view::npos ? "folded stacks" : "";
  }
  return "";
}

// Fails, with what the file or directory is and what to audit instead, if it is such an export.
Result<> RefuseExport(int fd) {
  const std::string_view kind = KindOfExport(fd);
  if (kind.empty()) return {};
  return Fail(
      "this is {}, not a perf.data. An export reveals no more than the profile that it is made "
      "from: write that with `unwindfs convert INPUT -o PROFILE.data`, and the same --policy and "
      "selection, and audit it",
      kind);
}

void InspectSymbolFile(std::string_view path, std::string_view contents, Tally& tally) {
  using Kind = profile::SymbolFile::Kind;
  NamesInspector inspector(tally);
  const std::optional<profile::SymbolFile> file = profile::ParseSymbolFile(path, contents);
  if (!file) return tally.Add(Leak::kOtherFiles);
  if (path.starts_with("symfs/")) inspector.Path(path.substr(6));
  if (file->kind == Kind::kJitMap) inspector.Pid(file->pid);
  for (const profile::Symbol& symbol : file->symbols) {
    inspector.Function(symbol.name, file->kind == Kind::kJitMap);
    if (file->kind != Kind::kStandIn) {
      inspector.Address(symbol.start);
    } else if (path.starts_with(process::kKernelPath)) {
      inspector.Address(symbol.start + symbol.elf_bias);
    } else {
      inspector.Bias(symbol.elf_bias);
    }
  }
}

Result<> InspectBundle(const profile::BundleFiles& files, Tally& tally) {
  TRY(profile::ReadManifest(files));
  for (const auto& [path, file] : files) {
    if (file.is_link) {
      tally.Add(Leak::kBuildIds, path.starts_with(".build-id/") ? 1 : 0);
      tally.Add(Leak::kOtherFiles, file.contents.starts_with("../../") ? 0 : 1);
    } else if (path == profile::kManifestPath) {
      TRY(NamesInspector(tally).InspectManifest(AsBytes(file.contents)));
    } else {
      InspectSymbolFile(path, file.contents, tally);
    }
  }
  return {};
}

// The view with its own names. Those of a view that has none are the bundle's.
Result<profile::Profile> OpenAudited(const profile::PackContents& pack) {
  const perf::RecordingFiles files{.main = Duplicate(pack.view.get())};
  profile::Input input = TRY(profile::Classify(files));
  if (!input.is_view) return Fail("it is a recording");
  input.form = profile::Form::kPack;
  input.bundle = pack.bundle.value_or(profile::BundleFiles());
  return profile::Open(std::move(input), files);
}

bool IsOwnBundle(const profile::PackContents& pack) {
  Result<profile::Profile> view = OpenAudited(pack);
  return view && profile::TakeBundle(*pack.bundle, *view).value_or(false);
}

// Whether a pack's page, flame graph or report is what its profile gives, and so reveals no more.
Result<bool> IsExportOf(profile::Profile& profile, const exports::Format& format,
                        std::string_view contents) {
  std::vector<std::string> events = {""};
  if (format.has_one_event) {
    for (const perf::Event& event : profile.metadata.events) {
      events.push_back(profile::EventName(event));
    }
    events.insert(events.end(), {"wall", "off-cpu"});
  }
  for (const std::string& event : events) {
    const UniqueFd made = TRY(CreateMemoryFile());
    if (!exports::Export(format, profile, event, made.get())) continue;
    lseek(made.get(), 0, SEEK_SET);
    if (ReadToEnd(made.get(), contents.size()).value_or("") == contents) return true;
  }
  return false;
}

Result<> InspectOtherFiles(const profile::PackContents& pack, Tally& tally) {
  tally.Add(Leak::kHost, pack.named_owners);
  if (pack.others.empty()) return {};
  Result<profile::Profile> profile = OpenAudited(pack);
  for (const auto& [path, file] : pack.others) {
    bool is_known =
        BaseName(path) == exports::kPackReadmePath && file.contents == exports::kPackReadme;
    for (const std::string_view name : exports::kPackedFormats) {
      const exports::Format& format = exports::FormatNamed(name);
      if (!profile || BaseName(path) != format.file_name) continue;
      is_known = TRY(IsExportOf(*profile, format, file.contents));
    }
    tally.Add(Leak::kOtherFiles, is_known ? 0 : 1);
  }
  return {};
}

// Nothing for a perf.data by itself.
Result<std::optional<profile::PackContents>> ReadAuditedParts(const perf::RecordingFiles& files) {
  if (!files.bundle) {
    std::optional<profile::PackContents> pack = TRY(profile::ReadPack(files.main.get()));
    if (pack && !pack->view && !pack->bundle) {
      return Fail("this holds neither a perf.data nor a bundle");
    }
    return pack;
  }
  Result<std::optional<profile::PackContents>> bundle = profile::ReadPack(files.bundle.get());
  if (bundle && (!*bundle || !(*bundle)->bundle))
    bundle = Fail("it is damaged, or is not a bundle");
  if (!bundle) return InContext("bundle " + files.bundle_name, bundle.error());
  (*bundle)->view = Duplicate(files.main.get());
  return bundle;
}

}  // namespace

Result<AuditReport> Audit(const perf::RecordingFiles& files, const sanitize::ViewOptions& options) {
  TRY(RefuseExport(files.main.get()));
  std::optional<profile::PackContents> pack = TRY(ReadAuditedParts(files));
  if (!pack) return AuditPerfData(files, options);

  Tally tally;
  if (pack->bundle) {
    Result<> inspected = InspectBundle(*pack->bundle, tally);
    if (!inspected && files.bundle) {
      inspected = InContext("bundle " + files.bundle_name, inspected.error());
    }
    TRY(std::move(inspected));
    if (pack->view) tally.Add(Leak::kForeignBundle, IsOwnBundle(*pack) ? 0 : 1);
  }
  TRY(InspectOtherFiles(*pack, tally));
  AuditReport report{.policy = options.policy, .findings = tally.Findings(options.policy)};
  if (pack->view) report = TRY(AuditPerfData({.main = std::move(pack->view)}, options, &tally));
  report.is_pack = !files.bundle;
  return report;
}

}  // namespace unwindfs::audit
