// Knows a file that a general compressor made, as people do with recordings to keep or send them.
#pragma once

#include <optional>
#include <string>

#include "convert/base/bytes.h"

namespace unwindfs::perf {

// What the file is and how to unpack it, going by its first 8 bytes. It follows the file's name.
std::optional<std::string> CompressedFileMessage(Bytes start);
std::optional<std::string> CompressedFileMessage(int fd);

}  // namespace unwindfs::perf
