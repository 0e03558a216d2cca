#include "convert/query/input_reader.h"

#include <sys/stat.h>

#include "convert/base/clock.h"
#include "convert/perfdata/recording.h"
#include "convert/profile/pack_reader.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::query {
namespace {

Result<UniqueFd> NeedPart(const QueryFiles& files, uint32_t input, InputPart part) {
  if (UniqueFd fd = files.open(input, part)) return fd;
  return Failure(Error());
}

Result<profile::Bundle> BundleOfView(int bundle_fd, int view_fd) {
  return profile::OpenBundle(TRY(profile::ReadBundleFiles(bundle_fd)), view_fd);
}

// Nothing if the input has to be resolved. That also says best what is wrong with it.
std::optional<OpenedInput> OpenAsItIs(const Query& query, const profile::Selection& selection,
                                      const QueryFiles& files, uint32_t input, UniqueFd fd) {
  perf::RecordingFiles file{.main = std::move(fd)};
  std::optional<profile::BundleFiles> packed;
  if (file.MayBePack()) {
    auto pack = profile::ReadPack(file.main.get()).value_or(std::nullopt);
    if (!pack || !pack->view || !pack->bundle) return std::nullopt;
    file.main = std::move(pack->view);
    packed = std::move(pack->bundle);
  }
  const Result<perf::Metadata> metadata = profile::ReadViewMetadata(file.main.get());
  if (!metadata) return std::nullopt;
  const profile::SampleTimes times(*metadata, query.inputs[input].modified_ns);
  if (!times.MayOverlap(selection)) return OpenedInput{times};
  if (query.resolves_all || !profile::IsView(*metadata)) return std::nullopt;

  const UniqueFd beside = packed ? UniqueFd() : files.open(input, InputPart::kBundle);
  if (!packed && !beside) return std::nullopt;
  Result<profile::Bundle> bundle = packed ? profile::OpenBundle(*packed, file.main.get())
                                          : BundleOfView(beside.get(), file.main.get());
  if (!bundle || !bundle->report) return std::nullopt;
  return OpenedInput{times, std::move(file.main), *std::move(bundle)};
}

}  // namespace

Result<OpenedInput> OpenProfile(const Query& query, const profile::Selection& selection,
                                const QueryFiles& files, uint32_t input) {
  int64_t modified_ns = query.inputs[input].modified_ns;
  // No sample is later than its recording's mtime.
  if (const profile::SampleTimes times({}, modified_ns);
      query.inputs[input].is_in_mount && !times.MayOverlap(selection)) {
    return OpenedInput{times};
  }
  if (modified_ns != 0) {
    UniqueFd file = TRY(NeedPart(files, input, InputPart::kFile));
    if (auto opened = OpenAsItIs(query, selection, files, input, std::move(file))) {
      return *std::move(opened);
    }
  }
  UniqueFd view = TRY(NeedPart(files, input, InputPart::kResolvedView));
  const UniqueFd bundle_file = TRY(NeedPart(files, input, InputPart::kResolvedBundle));
  profile::Bundle bundle = TRY(BundleOfView(bundle_file.get(), view.get()));
  if (!bundle.report) return Fail("its bundle has no report");
  if (modified_ns == 0) modified_ns = WallClockNs();
  return OpenedInput{profile::SampleTimes(TRY(profile::ReadViewMetadata(view.get())), modified_ns),
                     std::move(view), std::move(bundle)};
}

Result<profile::Profile> ReadStacks(const OpenedInput& input, const profile::Selection& selection) {
  const auto find_names = [&input](const profile::Profile&) {
    return profile::DecodeNames(input.bundle.names).value();
  };
  return exports::ReadNamedProfile(
      {.view_fd = input.view.get(), .report = *input.bundle.report, .find_names = find_names},
      profile::ProfileDetail::kStacks, input.times.RangeOf(selection));
}

}  // namespace unwindfs::query
