// Whole reads and writes on descriptors, across short transfers and EINTR.
#pragma once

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

// From the current position to the end. Fails past `max_bytes`.
Result<std::string> ReadToEnd(int fd, size_t max_bytes);

// A file's first `size` bytes, or all if it has fewer, whatever its position, which stays as it is.
Result<> ReadInPieces(int fd, const std::function<Result<>(Bytes)>& take,
                      uint64_t size = UINT64_MAX);

Result<uint64_t> SizeOfFile(int fd);

// An empty file that lives in memory and has no path.
Result<UniqueFd> CreateMemoryFile();

}  // namespace unwindfs
