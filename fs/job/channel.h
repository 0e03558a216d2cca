// How a worker and its parent talk: short messages over a SOCK_SEQPACKET pair, which is the
// worker's stdin, stdout and stderr, and long ones in memory files. Descriptors travel only
// towards the worker.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "convert/base/bytes.h"
#include "convert/base/result.h"
#include "convert/base/unique_fd.h"

namespace unwindfs::job {

// A message's first byte. One that starts otherwise is text that the worker wrote to its stderr.
enum class MessageType : uint8_t {
  kProgress = 1,     // u64 done, u64 total
  kLog = 2,          // The first letter of the level, then the line.
  kDownload = 3,     // u8 Artifact, then the build id. The answer is a descriptor or none.
  kProcessRoot = 4,  // u32 pid. Answered likewise.
  kDone = 5,         // u64 checksum of the output. The reply has been written.
  // u32 pid, u32 major, u32 minor, u64 inode, then the path. Answered with descriptors, then none.
  kLiveFiles = 6,
  // u32 input, u8 whether resolved. Answered with none, or with its main file, its kallsyms, its
  // bundle, its parts and then none. The bundle's label is '!' if it is required, or '?', and its
  // name.
  kInput = 7,
  kNaming = 8,  // The output is a whole perf.data, and names are about to be looked up.
  kSum = 9,     // u32 sum, u8 query::SumAction. Answered with a descriptor or none.
};

// One message of up to 1 KiB, with `fd` unless that is -1. False, with errno set, if it was not
// sent.
bool SendMessage(int socket, std::string_view text, int fd);
// -1 sends "none".
Result<> SendDescriptor(int socket, int fd, std::string_view label = "");
Result<UniqueFd> ReceiveDescriptor(int socket, std::string* label = nullptr);

// The contents of a memory file, which nobody can change any more.
class SealedBytes {
 public:
  // Seals it, unless that has been done.
  static Result<SealedBytes> Map(int fd, uint64_t max_bytes);

  Bytes bytes() const { return bytes_; }

 private:
  std::shared_ptr<void> mapping_;
  Bytes bytes_;
};

}  // namespace unwindfs::job
