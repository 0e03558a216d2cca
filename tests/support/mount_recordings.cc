#include "tests/support/mount_recordings.h"

#include <filesystem>

#include "tests/support/files.h"

namespace unwindfs {

RecordingBuilder NumberedRecording(uint64_t number, size_t samples) {
  RecordingBuilder builder;
  builder.Clock(1'780'000'000'000'000'000, 0)
      .Comm("app")
      .Mmap("/nonexistent/app", 0x10000, 0x10000);
  for (size_t i = 0; i < samples; ++i) {
    builder.Sample({.ip = 0x10000 + i % 0x10000, .period = number + 1, .stack = {1, 2, 3}});
  }
  return builder;
}

void ReplaceFile(const std::string& path, const std::string& contents) {
  WriteFile(path + ".new", contents);
  std::filesystem::rename(path + ".new", path);
}

}  // namespace unwindfs
