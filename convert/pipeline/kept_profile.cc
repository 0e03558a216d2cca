#include "convert/pipeline/kept_profile.h"

#include <fcntl.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "convert/audit/audit.h"
#include "convert/base/file_io.h"
#include "convert/base/text.h"
#include "convert/pipeline/naming.h"
#include "convert/profile/trailer.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::pipeline {
namespace {

using sanitize::Policy;

perf::RecordingFiles FilesOf(const profile::Profile& kept) {
  return {.main = UniqueFd(fcntl(kept.view.get(), F_DUPFD_CLOEXEC, 0))};
}

Result<bool> Meets(const profile::Profile& kept, sanitize::ViewOptions options, Policy policy) {
  options.policy = policy;
  return TRY(audit::AuditPerfData(FilesOf(kept), options)).Passes();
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
  profile::Report report = kept;
  report.arch = conversion.report.arch;
  report.view_bytes = conversion.report.view_bytes;
  report.libraries = RenamedLibraries(kept.libraries, conversion);
  report.removed = conversion.report.removed;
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

// A profile's word that it is anonymous counts only if the audit agrees.
Result<bool> IsTrulyAnonymous(const profile::Profile& kept) {
  if (kept.report.policy != Policy::kAnonymous || HasDirectories(kept.report)) return false;
  return Meets(kept, {}, Policy::kAnonymous);
}

Result<bool> HasViewAsAsked(const profile::Profile& kept, const sanitize::ViewOptions& options,
                            bool is_anonymous) {
  return !TRY(profile::IsInPipeMode(kept.view.get())) &&
         options.callchains == sanitize::CallchainFilter::kAll &&
         (is_anonymous ||
          (options.policy == Policy::kStandard && TRY(Meets(kept, options, Policy::kStandard))));
}

Result<std::vector<profile::Worth>> WorthOfSamples(profile::Profile& profile) {
  TRY(profile::ReadSamples(profile, profile::ProfileDetail::kSamples));
  std::vector<profile::Worth> of_stacks;
  of_stacks.reserve(profile.stacks.size());
  for (const profile::StackTotals& stack : profile.stacks) {
    of_stacks.push_back(profile::WorthOf(profile, stack));
  }
  std::vector<profile::Worth> of_samples;
  for (const profile::SampleEntry& sample : profile.samples) {
    if (profile.stacks[sample.stack].event >= profile.metadata.events.size()) continue;
    if (sample.ordinal >= of_samples.size()) of_samples.resize(size_t{sample.ordinal} + 1);
    of_samples[sample.ordinal] = of_stacks[sample.stack];
  }
  return of_samples;
}

bool LosesNothing(const std::vector<profile::Worth>& now,
                  const std::vector<profile::Worth>& before) {
  return std::ranges::equal(now, before, &profile::Worth::LosesNothingOf);
}

// The perf.data of `base`, with its names and what `other` knows of its frames.
Result<profile::Profile> WithNamesOf(const profile::Profile& other, const profile::Profile& base) {
  profile::Names names;
  for (const auto& [key, module] : base.names) names[key].Improve(module);
  if (other.report.policy == base.report.policy) {
    // Each anonymous view makes up its own pids, addresses and names for files that clash.
    const bool has_same_keys = base.report.policy == Policy::kStandard ||
                               TRY(ChecksumOfView(base)) == TRY(ChecksumOfView(other));
    for (const auto& [key, module] : other.names) {
      if (has_same_keys || profile::HoldsInEveryView(key)) names[key].Improve(module);
    }
  }
  profile::Profile copy = TRY(ProfileOfView(base.view.get(), base.report));
  copy.view_bytes = base.view_bytes;
  copy.id = base.id;
  copy.has_names = base.has_names || other.has_names;
  TRY(NameFromProfile(copy, names, {}));
  return copy;
}

Result<profile::Profile> OpenForJoin(const perf::RecordingFiles& files) {
  profile::Input input = TRY(profile::Classify(files));
  if (!input.is_view) return Fail("it is not a profile");
  // Release 1.1 archived a view without a bundle when its names could not be looked up.
  if (input.form == profile::Form::kRecording) input.bundle.emplace();
  return OpenKept(std::move(input), files);
}

}  // namespace

Result<profile::Profile> ProfileOfView(int fd, profile::Report report) {
  const uint64_t size = TRY(SizeOfFile(fd));
  perf::Metadata metadata = TRY(profile::ReadViewMetadata(fd));
  return profile::Profile{.view = UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0)),
                          .view_bytes = size,
                          .metadata = std::move(metadata),
                          .report = std::move(report)};
}

Result<Conversion> ConvertAgain(const profile::Profile& kept, const ConvertOptions& options,
                                int output_fd) {
  return Convert(FilesOf(kept), options, output_fd);
}

Result<profile::Profile> OpenKept(profile::Input input, const perf::RecordingFiles& files) {
  profile::Profile kept = TRY(profile::Open(std::move(input), files));
  if (kept.has_report()) return kept;
  kept.report =
      TRY(ConvertAgain(kept, {.trusts_build_ids = true}, TRY(CreateMemoryFile()).get())).report;
  if (kept.damage.empty() && TRY(Meets(kept, {}, Policy::kAnonymous))) {
    kept.report.policy = Policy::kAnonymous;
    kept.report.modified_ns = kept.id.origin = 0;
  }
  return kept;
}

Result<bool> NeedsNoChange(const profile::Profile& kept, const sanitize::ViewOptions& options) {
  const int fd = kept.view.get();
  if (options.names == sanitize::NamesMode::kAdd ||
      (options.names == sanitize::NamesMode::kOff && (kept.has_names || !kept.names.empty())) ||
      kept.report.view_bytes != TRY(SizeOfFile(fd))) {
    return false;
  }
  const bool is_anonymous = TRY(IsTrulyAnonymous(kept));
  if (!is_anonymous && kept.report.policy == Policy::kAnonymous) return false;
  return HasViewAsAsked(kept, options, is_anonymous);
}

Result<profile::Profile> PassOn(const profile::Profile& kept, const sanitize::ViewOptions& options,
                                int output_fd) {
  const bool is_anonymous = TRY(IsTrulyAnonymous(kept));
  profile::Report report = kept.report;
  sanitize::Origins origins;
  if (TRY(HasViewAsAsked(kept, options, is_anonymous))) {
    TRY(CopyRange(kept.view.get(), 0, kept.view_bytes, output_fd));
  } else {
    Conversion conversion =
        TRY(ConvertAgain(kept, {.view = options, .trusts_build_ids = true}, output_fd));
    report = CarriedReport(kept.report, conversion);
    origins = std::move(conversion.origins);
  }
  report.policy = is_anonymous ? Policy::kAnonymous : options.policy;
  profile::Profile passed = TRY(ProfileOfView(output_fd, std::move(report)));
  passed.id = kept.id;
  if (passed.report.policy == Policy::kAnonymous) {
    passed.report.ForgetDates();
    passed.id.origin = 0;
  }
  passed.has_names = kept.has_names && options.names != sanitize::NamesMode::kOff;
  if (passed.has_names) TRY(NameFromProfile(passed, kept.names, origins));
  TRY(profile::AppendTrailer(passed, output_fd));
  return passed;
}

Result<Joined> Join(const perf::RecordingFiles& kept_files, const perf::RecordingFiles& fresh_files,
                    const std::optional<sanitize::ViewOptions>& shown_as, int output_fd) {
  profile::Profile kept = TRY(OpenForJoin(kept_files));
  profile::Profile fresh = TRY(OpenForJoin(fresh_files));
  Joined joined{.is_same_recording =
                    kept.id.IsOfSameRecording(fresh.id) && kept.id.selection == fresh.id.selection};
  if (!joined.is_same_recording) return joined;
  if (!kept.damage.empty()) return Fail("{}", kept.damage);
  if (shown_as) {
    const bool has_unwanted_frames =
        shown_as->stitch == sanitize::StitchMode::kOff && kept.report.stitched.samples > 0;
    if (has_unwanted_frames) return joined;
    kept = TRY(PassOn(kept, *shown_as, TRY(CreateMemoryFile()).get()));
  } else if (kept.report.policy != fresh.report.policy) {
    return joined;
  }

  const std::vector<profile::Worth> of_kept = TRY(WorthOfSamples(kept));
  const std::vector<profile::Worth> of_fresh = TRY(WorthOfSamples(fresh));
  if (shown_as && LosesNothing(of_fresh, of_kept)) return joined;
  // Where the two are as good, the kept one stays: it may have been made with more options.
  profile::Profile best = TRY(WithNamesOf(fresh, kept));
  std::vector<profile::Worth> of_best = TRY(WorthOfSamples(best));
  profile::Profile other = TRY(WithNamesOf(kept, fresh));
  std::vector<profile::Worth> of_other = TRY(WorthOfSamples(other));
  // Release 1 took a 0 in the middle of a stack for a root.
  const bool refutes_roots =
      fresh.report.stops[Stop::kReachedRoot] < kept.report.stops[Stop::kReachedRoot] &&
      fresh.report.stops[Stop::kBadUnwindInfo] > kept.report.stops[Stop::kBadUnwindInfo];
  const bool is_replaced =
      LosesNothing(of_other, of_best) && (refutes_roots || !LosesNothing(of_best, of_other));
  if (is_replaced) {
    best = std::move(other);
    of_best = std::move(of_other);
  }

  joined.kept_gains = is_replaced || !LosesNothing(of_kept, of_best);
  joined.fresh_gains = !LosesNothing(of_fresh, of_best);
  if (!joined.kept_gains && !joined.fresh_gains) return joined;
  if (kept.report.modified_ns != 0 && best.report.policy == Policy::kStandard) {
    best.report.modified_ns = kept.report.modified_ns;
  }
  TRY(CopyRange(best.view.get(), 0, best.view_bytes, output_fd));
  TRY(profile::AppendTrailer(best, output_fd));
  return joined;
}

}  // namespace unwindfs::pipeline
