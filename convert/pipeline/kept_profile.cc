#include "convert/pipeline/kept_profile.h"

#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "convert/audit/audit.h"
#include "convert/base/file_io.h"
#include "convert/base/text.h"
#include "convert/profile/bundle.h"
#include "convert/profile/manifest.h"
#include "convert/profile/pack_reader.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::pipeline {
namespace {

using sanitize::Policy;

struct KeptInput {
  perf::RecordingFiles view;
  Result<profile::Bundle> bundle;
};

Result<std::optional<KeptInput>> OpenKeptInput(const perf::RecordingFiles& files) {
  KeptInput input{.view = {.name = files.name}};
  if (files.MayBePack()) {
    std::optional<profile::PackContents> pack = TRY(profile::ReadPack(files.main.get()));
    if (!pack || (!pack->view && !pack->bundle)) return std::nullopt;
    if (!pack->view) return Fail("this is a bundle: name its view, and give this as --symbols");
    if (!pack->bundle) return Fail("this has no symbols/, so it is not a pack: unpack it with tar");
    input.view.main = std::move(pack->view);
    input.bundle = TRY(profile::OpenBundle(*pack->bundle, input.view.main.get()));
    return input;
  }
  if (!files.bundle && !files.later_bundle) return std::nullopt;
  input.view.main.Reset(fcntl(files.main.get(), F_DUPFD_CLOEXEC, 0));
  const int view_fd = input.view.main.get();
  const bool is_view = profile::IsView(TRY(profile::ReadViewMetadata(view_fd)));
  if (!is_view && !files.bundle_is_required) return std::nullopt;
  if (!is_view) return Fail("this is a recording, and --symbols is for a view");
  if (!files.bundle) return input;
  input.bundle = profile::ReadBundleFiles(files.bundle.get()).and_then([view_fd](const auto& all) {
    return profile::OpenBundle(all, view_fd);
  });
  if (!input.bundle) input.bundle = InContext("bundle " + files.bundle_name, input.bundle.error());
  if (!input.bundle && (files.bundle_is_required || files.later_bundle)) {
    return Failure(input.bundle.error());
  }
  return input;
}

Result<bool> Meets(const perf::RecordingFiles& view, sanitize::ViewOptions options, Policy policy) {
  options.policy = policy;
  return TRY(audit::Audit(view, options)).Passes();
}

// A bundle's word that its view is anonymous counts only if the audit agrees.
Result<Policy> PolicyOf(const KeptInput& input) {
  const bool says_standard =
      input.bundle && input.bundle->report && input.bundle->report->policy == Policy::kStandard;
  return !says_standard && TRY(Meets(input.view, {}, Policy::kAnonymous)) ? Policy::kAnonymous
                                                                          : Policy::kStandard;
}

// Adds what a bundle of the same recording knows besides. It may have been made for a view with
// other bytes, by another release or with other options.
Result<> AddLaterBundle(int later_fd, int view_fd, Policy policy, profile::Bundle& bundle) {
  const std::optional<profile::Manifest> later =
      TRY(profile::ReadManifest(TRY(profile::ReadBundleFiles(later_fd))));
  if (!later || later->report.policy != policy) return Fail("its view has another policy");
  const bool is_same_view = later->view == TRY(profile::DigestOfView(view_fd));
  if (is_same_view && !bundle.report) bundle.report = later->report;
  profile::Names names = profile::DecodeNames(bundle.names).value();
  const profile::Names later_names = profile::DecodeNames(later->names).value();
  for (const auto& [key, module] : later_names) {
    // Each anonymous view makes up its own pids, addresses and names for files that clash.
    if (is_same_view || policy == Policy::kStandard || profile::HoldsInEveryView(key)) {
      names[key].Improve(module);
    }
  }
  bundle.names = profile::EncodeNames(names);
  return {};
}

std::vector<profile::LibraryReport> RenamedLibraries(
    const std::vector<profile::LibraryReport>& kept, const Conversion& conversion) {
  std::map<std::string, std::string> by_old_path;
  std::map<BuildId, std::string> by_build_id;
  for (const profile::LibraryReport& library : conversion.report.libraries) {
    by_old_path.emplace(conversion.origins.File({.path = library.path}).path, library.path);
    if (!library.build_id.empty()) by_build_id.emplace(library.build_id, library.path);
  }
  std::map<std::tuple<std::string, BuildId, BinaryStatus>, profile::LibraryReport> merged;
  for (const profile::LibraryReport& library : kept) {
    const auto by_path = by_old_path.find(library.path);
    const auto by_id = by_build_id.find(library.build_id);
    if (by_path == by_old_path.end() && by_id == by_build_id.end()) continue;
    profile::LibraryReport renamed = library;
    renamed.path = by_path != by_old_path.end() ? by_path->second : by_id->second;
    const auto [entry, is_new] =
        merged.try_emplace({renamed.path, renamed.build_id, renamed.status}, renamed);
    for (size_t i = 0; !is_new && i < kStopCount; ++i) {
      entry->second.stops.counts[i] += library.stops.counts[i];
    }
  }
  std::vector<profile::LibraryReport> libraries;
  libraries.reserve(merged.size());
  for (auto& [key, library] : merged) libraries.push_back(std::move(library));
  return libraries;
}

// The report on a view that was converted again. Only numbers are taken from the kept one, so that
// nothing escapes a stricter policy.
profile::Report CarriedReport(const profile::Report& kept, const Conversion& conversion) {
  profile::Report report = conversion.report;
  report.stops = kept.stops;
  report.frames = kept.frames;
  report.jit_frames = kept.jit_frames;
  report.analysed_frames = kept.analysed_frames;
  report.inferred_jit_steps = kept.inferred_jit_steps;
  report.stack_copy_bytes = kept.stack_copy_bytes;
  report.salvaged = kept.salvaged;
  report.late_records = kept.late_records;
  report.recording_bytes = kept.recording_bytes;
  report.cut_samples = kept.cut_samples;
  report.outgrown_by_copy_bytes = kept.outgrown_by_copy_bytes;
  report.stitch = kept.stitch;
  report.anchors = kept.anchors;
  report.stitched = kept.stitched;
  report.stitch_forecast = kept.stitch_forecast;
  report.modified_ns = kept.modified_ns;
  report.libraries = RenamedLibraries(kept.libraries, conversion);
  for (auto& [name, count] : report.removed) {
    if (const auto before = kept.removed.find(name); before != kept.removed.end()) {
      count += before->second;
    }
  }
  return report;
}

bool HasDirectories(const profile::Report& report) {
  return std::ranges::any_of(report.libraries, [](const profile::LibraryReport& library) {
    return library.kind != process::FileKind::kAnonymous && BaseName(library.path) != library.path;
  });
}

Result<Conversion> ConvertFromStart(const perf::RecordingFiles& view, const ConvertOptions& options,
                                    int output_fd) {
  if (lseek(view.main.get(), 0, SEEK_SET) < 0) return FailErrno("cannot read the view");
  return Convert(view, options, output_fd);
}

}  // namespace

Result<std::optional<KeptProfile>> TakeKeptProfile(const perf::RecordingFiles& files,
                                                   ConvertOptions options, int output_fd) {
  std::optional<KeptInput> input = TRY(OpenKeptInput(files));
  if (!input) return std::nullopt;
  const perf::RecordingFiles& view = input->view;
  const Policy policy = TRY(PolicyOf(*input));
  profile::Bundle bundle = input->bundle.value_or(profile::Bundle());
  if (files.later_bundle) {
    TRY(AddLaterBundle(files.later_bundle.get(), view.main.get(), policy, bundle));
  }

  const bool is_as_asked =
      files.later_bundle ||
      (options.output_mode == perf::OutputMode::kFile &&
       options.view.callchains == sanitize::CallchainFilter::kAll &&
       (policy == Policy::kAnonymous || (options.view.policy == Policy::kStandard &&
                                         TRY(Meets(view, options.view, Policy::kStandard)))));
  options.stored = nullptr;
  options.trusts_build_ids = true;
  ViewNotes notes;
  if (is_as_asked) {
    TRY(ReadInPieces(view.main.get(), [&](Bytes bytes) { return WriteAll(output_fd, bytes); }));
    if (!bundle.report || (policy == Policy::kAnonymous && HasDirectories(*bundle.report))) {
      options.view.policy = Policy::kStandard;
      bundle.report = TRY(ConvertFromStart(view, options, TRY(CreateMemoryFile()).get())).report;
    }
    notes.report = *std::move(bundle.report);
    notes.report.policy = policy;
  } else {
    const Conversion conversion = TRY(ConvertFromStart(view, options, output_fd));
    notes = NotesOf(conversion);
    if (bundle.report) notes.report = CarriedReport(*bundle.report, conversion);
    if (policy == Policy::kAnonymous) notes.report.policy = policy;
  }
  if (notes.report.policy == Policy::kAnonymous) notes.report.modified_ns = 0;
  notes.kept = {.names = std::move(bundle.names),
                .error = input->bundle ? "" : input->bundle.error().message};

  // An index must tell this input from the same view with another bundle, under any options.
  Digest digest = TRY(profile::DigestOfView(view.main.get()));
  digest[1] = XXH3_64bits_withSeed(notes.kept->error.data(), notes.kept->error.size(), digest[1]);
  for (const auto& [key, names] : notes.kept->names) {
    digest[1] = XXH3_64bits_withSeed(names.data(), names.size(), digest[1]);
  }
  return KeptProfile{std::move(notes), digest};
}

}  // namespace unwindfs::pipeline
