#include "convert/profile/open.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "convert/base/file_io.h"
#include "convert/perfdata/format.h"
#include "convert/perfdata/pipe_header.h"
#include "convert/profile/bundle.h"
#include "convert/profile/pack_reader.h"
#include "convert/profile/trailer.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

constexpr uint64_t kMaxPipedHeaderBytes = 64 << 20;
constexpr uint64_t kMaxPipedViewBytes = uint64_t{4} << 30;

// False if the pipe ends before `size` bytes have been taken in all, or that is too many.
Result<bool> TakeUpTo(uint64_t size, perf::RecordingFiles& files) {
  Blob& taken = files.taken;
  const size_t had = taken.size();
  if (size > kMaxPipedHeaderBytes) return false;
  if (size <= had) return true;
  taken.resize(size);
  taken.resize(had + TRY(ReadFull(files.main.get(), std::span(taken).subspan(had))));
  return taken.size() == size;
}

// Takes the records that describe the events, and the header of the next.
Result<> TakeHeaderRecords(perf::RecordingFiles& files) {
  for (size_t at = perf::kPipeHeaderSize; TRY(TakeUpTo(at + perf::kRecordHeaderSize, files));) {
    const auto type = static_cast<perf::RecordType>(Load<uint32_t>(&files.taken[at]));
    const size_t length = Load<uint16_t>(&files.taken[at + 6]);
    if (!perf::IsPipeHeaderRecord(type) || length < 12 || !TRY(TakeUpTo(at + length, files))) break;
    // The tracing data follows its record.
    const bool has_more = type == perf::RecordType::kTracingData;
    at += length + (has_more ? AlignUp(size_t{Load<uint32_t>(&files.taken[at + 8])}, 8) : 0);
  }
  return {};
}

// In file mode the command line comes last, so only an event that copies stacks tells early.
Result<bool> FirstEventHasNoStacks(perf::RecordingFiles& files) {
  constexpr size_t kAttrsOffsetAt = 24;
  constexpr size_t kSampleTypeAt = 24;
  if (!TRY(TakeUpTo(perf::kFileHeaderSize, files))) return false;
  const uint64_t at =
      std::min(Load<uint64_t>(&files.taken[kAttrsOffsetAt]), kMaxPipedHeaderBytes) + kSampleTypeAt;
  return TRY(TakeUpTo(at + 8, files)) &&
         (Load<uint64_t>(&files.taken[at]) & perf::kSampleStackUser) == 0;
}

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

Result<perf::RecordingFiles> HoldIfPipedView(perf::RecordingFiles files) {
  struct stat status {};
  if (fstat(files.main.get(), &status) != 0 || S_ISREG(status.st_mode) ||
      !TRY(TakeUpTo(perf::kPipeHeaderSize, files)) ||
      !AsText(files.taken).starts_with(perf::kPerfMagic)) {
    return files;
  }
  const bool is_pipe_mode = Load<uint64_t>(&files.taken[8]) == perf::kPipeHeaderSize;
  if (is_pipe_mode) TRY(TakeHeaderRecords(files));
  if (!is_pipe_mode && !TRY(FirstEventHasNoStacks(files))) return files;

  perf::RecordingFiles held{.name = files.name, .main = TRY(CreateMemoryFile())};
  TRY(WriteAll(held.main.get(), files.taken));
  if (is_pipe_mode && !Classify(held).value_or(Input()).is_view) return files;
  uint64_t held_bytes = files.taken.size();
  TRY(Drain(files.main.get(), [&](Bytes bytes) -> Result<> {
    if ((held_bytes += bytes.size()) <= kMaxPipedViewBytes) return WriteAll(held.main.get(), bytes);
    return Fail("it is over the limit of 4 GiB for a profile in a pipe: give its path");
  }));
  return held;
}

}  // namespace unwindfs::profile
