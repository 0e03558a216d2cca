// Whole reads, writes, copies and hashes of descriptors, across short transfers and EINTR.
#pragma once

#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "convert/base/bytes.h"
#include "convert/base/result.h"
#include "convert/base/unique_fd.h"

namespace unwindfs {

Result<> WriteAll(int fd, Bytes bytes);
Result<> WriteAllAt(int fd, Bytes bytes, uint64_t offset);

// These return how many bytes were read, which is fewer than asked only at the end of the file.
Result<size_t> ReadFull(int fd, std::span<uint8_t> buffer);
Result<size_t> ReadFullAt(int fd, std::span<uint8_t> buffer, uint64_t offset);

// From the current position to the end, as a pipe is read. The second fails past `max_bytes`.
Result<> Drain(int fd, const std::function<Result<>(Bytes)>& take);
Result<std::string> ReadToEnd(int fd, size_t max_bytes);
// A file of /proc or /sys. Empty if it cannot be read.
std::string KernelText(const std::string& path);

// A file's first `size` bytes, or all if it has fewer, whatever its position, which stays as it is.
Result<> ReadInPieces(int fd, const std::function<Result<>(Bytes)>& take,
                      uint64_t size = UINT64_MAX);

Result<struct stat> StatusOfFile(int fd);
Result<uint64_t> SizeOfFile(int fd);

// A name under which the file behind a descriptor can be opened again.
std::string PathOfDescriptor(int fd);

// An empty file that lives in memory and has no path.
Result<UniqueFd> CreateMemoryFile();

// Writes `size` bytes from `offset` in the file `from` at the current position of `to`, which may
// be a pipe. Leaves the position of `from` alone.
Result<> CopyRange(int from, uint64_t offset, uint64_t size, int to);

struct FileHash {
  uint64_t of_64_bits = 0;
  std::array<uint64_t, 2> of_128_bits{};  // The low half first.
};

// The XXH3 of the first `size` bytes, or of all if the file has fewer, and then of `more`.
Result<FileHash> HashFile(int fd, uint64_t size, Bytes more = {});

}  // namespace unwindfs
