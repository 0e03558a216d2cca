#include "convert/pipeline/resolve.h"

#include <unistd.h>
#include <xxhash.h>

#include <random>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/pipeline/kept_profile.h"
#include "convert/pipeline/naming.h"
#include "convert/pipeline/resolver.h"
#include "convert/profile/selected_view.h"
#include "convert/profile/selection.h"
#include "convert/profile/trailer.h"

namespace unwindfs::pipeline {
namespace {

NamingOptions NamingFor(const perf::RecordingFiles& files, const ResolveOptions& options) {
  return {.recorded_kallsyms_fd = files.kallsyms.get(),
          .threads = options.convert.threads,
          .lookups = !options.looks_up_names         ? symbols::Lookups::kNone
                     : options.convert.unwinds_again ? symbols::Lookups::kLines
                                                     : symbols::Lookups::kNames,
          .on_progress = options.on_naming};
}

// A window's clock is read at its start, and its last record is at its end.
void MarkAsWindow(uint64_t boot, const Conversion& conversion, profile::Profile& window) {
  // No recording is kept to give the same id again, and windows of few samples can be alike.
  window.id.shape += std::random_device()();
  const std::optional<perf::ClockData>& clock = window.metadata.clock;
  if (!clock) return;
  window.report.window_from_ns = clock->wall_ns;
  window.report.window_to_ns = clock->wall_ns + (conversion.last_record_ns - clock->clock_ns);
  window.report.boot = boot;
}

// The output holds the whole view until then, so that a crash while naming loses only the names.
Result<> DropUnsampledTasks(profile::Profile& whole, perf::OutputMode mode, int output_fd) {
  TRY(profile::ReadSamples(whole, profile::ProfileDetail::kSamples));
  std::vector<bool> recorded(whole.metadata.events.size(), true);
  recorded.resize(whole.events.size());
  const UniqueFd smaller = TRY(CreateMemoryFile());
  TRY(profile::WriteSelection(whole, {{}, {}, std::move(recorded), mode}, smaller.get()));
  if (ftruncate(output_fd, 0) != 0 || lseek(output_fd, 0, SEEK_SET) != 0) {
    return FailErrno("its output");
  }
  return CopyRange(smaller.get(), 0, TRY(SizeOfFile(smaller.get())), output_fd);
}

Result<> ResolveRecording(const perf::RecordingFiles& files, const ResolveOptions& options,
                          int output_fd, Resolved& resolved) {
  Conversion conversion = TRY(Convert(files, options.convert, output_fd));
  profile::Profile& profile = resolved.profile = TRY(ProfileOfView(output_fd, conversion.report));
  profile.id = conversion.id;
  resolved.binaries = conversion.opened.owner;
  profile.has_names = options.convert.view.names != sanitize::NamesMode::kOff;
  if (profile.has_names) {
    if (options.on_naming) options.on_naming(0, 0);
    resolved.new_names = options.names;
    TRY(NameFromBinaries(profile, conversion, NamingFor(files, options), resolved.new_names));
    std::erase_if(resolved.new_names, [&options](const auto& entry) {
      const auto known = options.names.find(entry.first);
      return known != options.names.end() && known->second == entry.second;
    });
  }
  if (options.window_boot) MarkAsWindow(*options.window_boot, conversion, profile);
  resolved.unwinding = std::move(conversion.unwinding);
  if (options.window_boot) {
    return DropUnsampledTasks(profile, perf::OutputMode::kCompressedFile, output_fd);
  }
  if (options.drops_unsampled_tasks) {
    return DropUnsampledTasks(profile, perf::OutputMode::kFile, output_fd);
  }
  return profile::AppendTrailer(profile, output_fd);
}

// The view is converted once more, for the verdicts on its binaries and the lives of its processes.
// False if it finds none.
Result<bool> AddLateNames(const perf::RecordingFiles& files, const ResolveOptions& options,
                          profile::Profile& kept) {
  ConvertOptions plain{.search = options.convert.search, .threads = options.convert.threads};
  // The file's own times are those of its last copy, and would vouch for a binary built since.
  if (kept.metadata.clock || kept.report.modified_ns != 0) {
    plain.ended_ns =
        profile::SampleTimes(kept.metadata, static_cast<int64_t>(kept.report.modified_ns))
            .last_ns();
  }
  Conversion conversion = TRY(ConvertAgain(kept, plain, TRY(CreateMemoryFile()).get()));
  conversion.origins = {};
  const profile::Names before = std::exchange(kept.names, {});
  symbols::StoredNames none;
  TRY(NameFromBinaries(kept, conversion, NamingFor(files, options), none));
  const profile::Names found = std::exchange(kept.names, {});
  kept.table = {};
  for (const profile::Names* names : {&before, &found}) {
    for (const auto& [key, module] : *names) kept.names[key].Improve(module);
  }
  kept.has_names = true;
  return profile::EncodeNames(kept.names) != profile::EncodeNames(before);
}

// An index must tell a profile from another one that has the same size and a few same pieces.
Result<Digest> DigestOf(const profile::Profile& kept) {
  Digest digest{TRY(profile::ChecksumOfView(kept)), 0};
  for (const auto& [key, names] : profile::EncodeNames(kept.names)) {
    digest[1] = XXH3_64bits_withSeed(names.data(), names.size(), digest[1]);
  }
  return digest;
}

}  // namespace

Result<Resolved> Resolve(const perf::RecordingFiles& files, const ResolveOptions& options,
                         int output_fd) {
  profile::Input input = TRY(profile::Classify(files));
  Resolved resolved{.form = input.form};
  if (input.form == profile::Form::kRecording) {
    TRY(ResolveRecording(files, options, output_fd, resolved));
    return resolved;
  }
  profile::Profile kept = TRY(OpenKept(std::move(input), files));
  if (!kept.damage.empty()) {
    Log(LogLevel::kWarning, "{}; it is read as a perf.data without names", kept.damage);
    resolved.form = profile::Form::kRecording;
    resolved.is_damaged = true;
    TRY(ResolveRecording(files, options, output_fd, resolved));
    return resolved;
  }

  resolved.unwinding.digest = TRY(DigestOf(kept));
  const Unwinding* stored = options.convert.stored;
  if (stored != nullptr && stored->digest != resolved.unwinding.digest) return StaleChains();
  if (options.may_leave_as_is && resolved.form == profile::Form::kProfile && !files.bundle &&
      TRY(NeedsNoChange(kept, options.convert.view))) {
    resolved.is_left_as_is = true;
    resolved.profile = std::move(kept);
    return resolved;
  }
  if (options.convert.view.names == sanitize::NamesMode::kAdd && options.looks_up_names) {
    resolved.found_no_names = !TRY(AddLateNames(files, options, kept));
  }
  resolved.profile = TRY(PassOn(kept, options.convert.view, output_fd));
  resolved.has_lost_data = resolved.profile.report.removed != kept.report.removed;
  return resolved;
}

}  // namespace unwindfs::pipeline
