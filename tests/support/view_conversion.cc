#include "tests/support/view_conversion.h"

#include <unistd.h>

#include "convert/base/file_io.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

Result<ConvertedView> ConvertAndParse(const perf::RecordingFiles& files,
                                      const pipeline::ConvertOptions& options) {
  const UniqueFd output = TRY(CreateMemoryFile());
  pipeline::Conversion conversion = TRY(pipeline::Convert(files, options, output.get()));
  std::string bytes = ReadFd(output.get());
  return ConvertedView{ParseView(bytes), std::move(conversion), std::move(bytes)};
}

}  // namespace

Result<ConvertedView> TryConvert(std::string_view raw, const pipeline::ConvertOptions& options) {
  UniqueFd input = MemoryFileWith(raw);
  lseek(input.get(), 0, SEEK_SET);
  const perf::RecordingFiles files =
      TRY(perf::RecordingFiles::FromFd(std::move(input), "test.data"));
  return ConvertAndParse(files, options);
}

Result<ConvertedView> TryConvertPath(const std::string& path,
                                     const pipeline::ConvertOptions& options) {
  const perf::RecordingFiles files = TRY(perf::RecordingFiles::FromPath(path));
  return ConvertAndParse(files, options);
}

ConvertedView ConvertOrDie(std::string_view raw, const pipeline::ConvertOptions& options) {
  return OrDie(TryConvert(raw, options));
}

ConvertedView ConvertPathOrDie(const std::string& path, const pipeline::ConvertOptions& options) {
  return OrDie(TryConvertPath(path, options));
}

std::string RefusalOf(std::string_view raw, const pipeline::ConvertOptions& options) {
  const Result<ConvertedView> view = TryConvert(raw, options);
  return view ? "" : view.error().message;
}

}  // namespace unwindfs
