#include "convert/profile/open.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "convert/base/file_io.h"
#include "convert/profile/bundle.h"
#include "convert/profile/pack_reader.h"
#include "convert/profile/trailer.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

// A recording has no names, whatever follows it or lies beside it.
bool IsView(const perf::Metadata& metadata) {
  return metadata.cmdline == std::vector<std::string>{"perf", "record"} &&
         std::ranges::none_of(metadata.events, [](const perf::Event& event) {
           return event.attr.Samples(perf::kSampleStackUser);
         });
}

Result<> Unpack(int fd, Input& input) {
  std::optional<PackContents> pack = TRY(ReadPack(fd));
  if (!pack || (!pack->view && !pack->bundle)) return {};
  if (!pack->view) return Fail("this is a bundle, which has names and no samples: name its view");
  input.form = Form::kPack;
  input.head.view = std::move(pack->view);
  input.bundle = std::move(pack->bundle);
  return {};
}

Result<> ReadBundleOf(const perf::RecordingFiles& files, Input& input) {
  if (!input.bundle) input.bundle = TRY(ReadBundleFiles(files.bundle.get()));
  return {};
}

Result<> TakeBundleOf(const perf::RecordingFiles& files, Input& input) {
  TRY(ReadBundleOf(files, input));
  if (TRY(TakeBundle(*input.bundle, input.head))) return {};
  return Fail("it belongs to another view, or the view has changed since it was made");
}

// What is wrong with a trailer or a bundle is left for Open to find.
void ReadDate(const perf::RecordingFiles& files, Input& input) {
  if (input.has_trailer) {
    if (!ReadTrailerHead(input.head)) input.head.report = {};
  } else if (!input.head.metadata.clock && ReadBundleOf(files, input)) {
    const std::optional<Manifest> manifest = ReadManifest(*input.bundle).value_or(std::nullopt);
    if (manifest) input.head.report.modified_ns = manifest->report.modified_ns;
  }
}

}  // namespace

Result<Input> Classify(const perf::RecordingFiles& files) {
  Input input;
  Profile& head = input.head;
  if (!S_ISREG(TRY(StatusOfFile(files.main.get())).st_mode) || !files.parts.empty()) return input;
  if (files.MayBePack()) {
    TRY(Unpack(files.main.get(), input));
  } else {
    head.view = Duplicate(files.main.get());
  }

  // Converting a recording says best what is wrong with it.
  head.metadata = ReadViewMetadata(head.view.get()).value_or(perf::Metadata());
  const bool is_view = input.is_view = IsView(head.metadata);
  const std::optional<uint64_t> trailer =
      is_view ? TRY(FindTrailer(head.view.get())) : std::nullopt;
  input.has_trailer = trailer.has_value();
  if (is_view) head.view_bytes = trailer.value_or(TRY(SizeOfFile(head.view.get())));
  if (input.form == Form::kPack) {
    if (!is_view || (!trailer && !input.bundle)) {
      return Fail(
          "the perf.data in this is not a profile, so it is not a pack: unpack it with tar");
    }
  } else if (trailer || (is_view && files.bundle)) {
    input.form = trailer ? Form::kProfile : Form::kBundled;
  } else {
    if (files.bundle_is_required) return Fail("this is a recording, and --symbols is for a view");
    return input;
  }
  ReadDate(files, input);
  return input;
}

Result<Profile> Open(Input input, const perf::RecordingFiles& files) {
  Profile& profile = input.head;
  Result<> read = input.has_trailer ? ReadTrailer(profile) : Result<>();
  if (files.bundle_is_required || !input.has_trailer) {
    if (!read) profile.report = {};
    read = TakeBundleOf(files, input);
    if (!read && files.bundle) read = InContext("bundle " + files.bundle_name, read.error());
  }
  if (!read) {
    if (files.bundle_is_required || input.form == Form::kPack ||
        read.error().kind == ErrorKind::kSystem) {
      return Failure(read.error());
    }
    profile.report = {};
    profile.damage = read.error().message;
  }
  if (!input.has_trailer || !profile.has_report()) {
    profile.id = TRY(IdOfView(profile.view.get(), profile.report.policy));
  }
  RemoveProgramData(profile.report, profile.names);
  return std::move(profile);
}

}  // namespace unwindfs::profile
