#include "convert/perfdata/read_ahead.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "convert/perfdata/byte_source.h"
#include "tests/support/files.h"
#include "tests/support/mount.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;

bool IsCached(int fd, uint64_t offset) {
  void* page = mmap(nullptr, 1, PROT_READ, MAP_SHARED, fd, static_cast<off_t>(offset));
  unsigned char state = 0;
  EXPECT_EQ(mincore(page, 1, &state), 0);
  munmap(page, 1);
  return (state & 1) != 0;
}

// No page of a hole is in memory until it is read, on any filesystem.
UniqueFd SparseFile(const std::string& path, uint64_t size) {
  UniqueFd fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  EXPECT_EQ(ftruncate(fd.get(), static_cast<off_t>(size)), 0);
  return fd;
}

TEST(ReadAhead, KeepsInFrontOfTheReaderAndStopsWithIt) {
  const TempDir dir;
  const UniqueFd fd = SparseFile(dir / "file", 1024 * kMebibyte);
  {
    perf::ReadAhead ahead(fd.get(), 0, 1024 * kMebibyte);
    EXPECT_TRUE(Eventually([&] { return IsCached(fd.get(), 60 * kMebibyte); }));
    ahead.NoteReaderAt(64 * kMebibyte);
    EXPECT_TRUE(Eventually([&] { return IsCached(fd.get(), 124 * kMebibyte); }));
  }
  EXPECT_FALSE(IsCached(fd.get(), 512 * kMebibyte));
}

TEST(ReadAhead, BeginsWhenAMappedRangeIsNotInMemory) {
  const TempDir dir;
  const UniqueFd fd = SparseFile(dir / "file", 48 * kMebibyte);
  const auto source = perf::MapFileRange(fd.get(), 100, 48 * kMebibyte, perf::Fetcher::kOwnThread);
  EXPECT_GE(OrDie(source->Peek(8)).size(), 8);
  EXPECT_TRUE(Eventually([&] { return IsCached(fd.get(), 47 * kMebibyte); }));
}

}  // namespace
}  // namespace unwindfs
