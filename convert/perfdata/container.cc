#include "convert/perfdata/container.h"

#include <sys/stat.h>

#include <array>

#include <algorithm>
#include "convert/base/file_io.h"
#include "convert/perfdata/compressed_file.h"
#include "convert/perfdata/event_groups.h"
#include "convert/perfdata/file_header.h"
#include "convert/perfdata/pipe_header.h"

namespace unwindfs::perf {
namespace {

// Checks the magic, and returns the size of the header, which tells the two modes apart.
Result<uint64_t> ReadHeaderSize(int fd, Bytes taken, bool is_pipe) {
  std::array<uint8_t, kPipeHeaderSize> bytes{};
  size_t size = std::min(taken.size(), bytes.size());
  std::copy_n(taken.begin(), size, bytes.begin());
  size += TRY(is_pipe ? ReadFull(fd, std::span(bytes).subspan(size)) : ReadFullAt(fd, bytes, 0));
  if (size == 0) return Fail("header at 0x0: the input is empty");
  Cursor in(Bytes(bytes).first(size));
  const std::string_view magic = AsText(in.Take(kPerfMagic.size()));
  if (magic == kSwappedPerfMagic) {
    return Fail("header at 0x0: recorded in big-endian byte order, which is not supported");
  }
  if (magic == kOldPerfMagic) {
    return Fail(
        "header at 0x0: the old PERFFILE format is not supported; record with a newer perf");
  }
  if (const auto message = CompressedFileMessage(Bytes(bytes).first(size)))
    return Fail("{}", *message);
  if (magic != kPerfMagic) return Fail("header at 0x0: not a perf recording (no PERFILE2 magic)");
  const uint64_t header_size = in.U64();
  if (!in.ok()) return in.Fail("header");
  if (header_size != kPipeHeaderSize && header_size != kFileHeaderSize) {
    return Fail("header at 0x8: its size is neither {} nor {}", kPipeHeaderSize, kFileHeaderSize);
  }
  return header_size;
}

Result<Container> OpenPipeMode(int fd, Bytes taken, const FileSizes& sizes) {
  taken = taken.subspan(std::min<size_t>(taken.size(), kPipeHeaderSize));
  const auto open_stream = [&] {
    return RecordStream(sizes.empty()
                            ? ReadPipe(fd, kPipeHeaderSize, taken)
                            : MapFileRange(fd, kPipeHeaderSize, sizes[0], Fetcher::kOwnThread),
                        Ending::kUnknown);
  };
  Container container;
  container.metadata = TRY(ReadPipeHeader(container.streams.emplace_back(open_stream())));
  if (!container.metadata.events.empty()) return container;
  if (sizes.empty()) {
    return Fail(
        "the pipe does not begin with its events; with --tail-synthesize or --overwrite, save it "
        "to a file first");
  }
  RecordStream whole = open_stream();
  container.metadata = TRY(FindPipeHeader(whole));
  container.header_is_at_tail = true;
  return container;
}

Result<Container> OpenFileMode(const RecordingFiles& files, const FileSizes& sizes) {
  FileHeader header = TRY(ReadFileHeader(files.main.get(), sizes[0]));
  if (header.has_parts && files.parts.empty()) {
    return Fail("its samples are in data.N files beside it; give the directory that holds them");
  }
  const Ending ending = header.finished ? Ending::kStated : Ending::kUnknown;
  Container container{.metadata = std::move(header.metadata), .finished = header.finished};
  container.streams.emplace_back(
      MapFileRange(files.main.get(), header.data_begin, header.data_end, Fetcher::kOwnThread),
      ending);
  for (size_t i = 0; i < files.parts.size(); ++i) {
    container.streams.emplace_back(
        MapFileRange(files.parts[i].get(), 0, sizes[1 + i], Fetcher::kReader), ending);
  }
  return container;
}

}  // namespace

Result<FileSizes> MeasureFiles(const RecordingFiles& files) {
  FileSizes sizes;
  for (size_t i = 0; i <= files.parts.size(); ++i) {
    struct stat status {};
    if (fstat((i == 0 ? files.main : files.parts[i - 1]).get(), &status) != 0) {
      return FailErrno("cannot stat");
    }
    if (!S_ISREG(status.st_mode)) return FileSizes{};
    sizes.push_back(status.st_size);
  }
  return sizes;
}

Result<Container> OpenContainer(const RecordingFiles& files, const FileSizes& sizes) {
  const int fd = files.main.get();
  const bool is_pipe = sizes.empty();
  const bool is_pipe_mode = TRY(ReadHeaderSize(fd, files.taken, is_pipe)) == kPipeHeaderSize;
  if (is_pipe && !is_pipe_mode) {
    return Fail(
        "a file-mode recording cannot be read through a pipe, since its header is at its end; "
        "give its path, or use `perf record -o -`");
  }
  Container container =
      TRY(is_pipe_mode ? OpenPipeMode(fd, files.taken, sizes) : OpenFileMode(files, sizes));
  ApplyEventGroups(container.finished, container.metadata);
  return container;
}

}  // namespace unwindfs::perf
