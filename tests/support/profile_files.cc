#include "tests/support/profile_files.h"

#include <unistd.h>

#include "convert/base/file_io.h"
#include "convert/export/export.h"
#include "convert/pipeline/kept_profile.h"
#include "convert/pipeline/resolve.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

Result<std::string> ResolvedBytes(const perf::RecordingFiles& files,
                                  const pipeline::ResolveOptions& options) {
  const UniqueFd output = TRY(CreateMemoryFile());
  TRY(pipeline::Resolve(files, options, output.get()));
  return ReadFd(output.get());
}

Result<perf::RecordingFiles> FilesWith(std::string_view bytes) {
  UniqueFd input = MemoryFileWith(bytes);
  lseek(input.get(), 0, SEEK_SET);
  return perf::RecordingFiles::FromFd(std::move(input), "test.data");
}

}  // namespace

Result<std::string> TryProfileOf(std::string_view input, const pipeline::ConvertOptions& options) {
  pipeline::ResolveOptions dated{.convert = options};
  dated.convert.ended_ns = 1'780'000'000'000'000'000;
  return ResolvedBytes(TRY(FilesWith(input)), dated);
}

std::string ProfileOf(std::string_view input, const pipeline::ConvertOptions& options) {
  return OrDie(TryProfileOf(input, options));
}

std::string ProfileOfPath(const std::string& path, const pipeline::ConvertOptions& options) {
  return OrDie(ResolvedBytes(OrDie(perf::RecordingFiles::FromPath(path)), {.convert = options}));
}

Result<profile::Profile> OpenProfile(std::string_view bytes, std::string_view bundle) {
  perf::RecordingFiles files = TRY(FilesWith(bytes));
  if (!bundle.empty()) files.bundle = MemoryFileWith(bundle);
  profile::Input input = TRY(profile::Classify(files));
  if (input.form == profile::Form::kRecording) return Fail("it is a recording");
  return pipeline::OpenKept(std::move(input), files);
}

std::string ExportOf(std::string_view profile, std::string_view format) {
  profile::Profile opened = OrDie(OpenProfile(profile));
  const UniqueFd output = OrDie(CreateMemoryFile());
  OrDie(exports::Export(exports::FormatNamed(format), opened, "", output.get()));
  return ReadFd(output.get());
}

}  // namespace unwindfs
