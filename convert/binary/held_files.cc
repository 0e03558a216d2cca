#include "convert/binary/held_files.h"

#include <memory>
#include <string>
#include <utility>

#include <fcntl.h>
#include <algorithm>
#include <chrono>
#include <future>
#include <thread>
#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/base/text.h"
#include "convert/binary/regular_file.h"
#include "convert/process/file_table.h"

namespace unwindfs::binary {
namespace {

// Each takes one of the process's 65,530 mappings. Any others are opened when a sample needs them.
constexpr size_t kMostHeldFiles = 16384;
// A program that was missed may be built and run again, but code in a memfd is mapped all the time.
constexpr int kMostHoldTries = 8;
constexpr uint64_t kLargestHeldCopyBytes = 64 << 20;
constexpr uint64_t kAllHeldCopiesBytes = 128 << 20;
constexpr size_t kMostKeptFiles = 512;  // Each takes a descriptor.

// No sample may ever need the file, so it is not worth a download.
BinarySearch WithoutDownloads(BinarySearch search) {
  search.download = nullptr;
  return search;
}

}  // namespace

std::unique_ptr<ElfFile> CopyOfHeldFile(const ElfFile& held) {
  // Past the end of a file that has shrunk, write fails where a load would raise SIGBUS.
  const Result<UniqueFd> memory = CreateMemoryFile();
  if (!memory || !WriteAll(memory->get(), held.bytes())) return nullptr;
  std::unique_ptr<ElfFile> copy = ElfFile::FromFd(memory->get(), held.path());
  const auto is_same = [](const CodeSection& a, const CodeSection& b) {
    return a.address == b.address && a.size == b.size;
  };
  if (!copy || copy->build_id() != held.build_id() || copy->entry() != held.entry() ||
      !std::ranges::equal(copy->code_sections(), held.code_sections(), is_same)) {
    return nullptr;
  }
  return copy;
}

HeldFiles::HeldFiles(BinarySearch search, RecordingFacts facts)
    : locator_(WithoutDownloads(std::move(search)), std::move(facts)) {}

void HeldFiles::Hold(const perf::Mmap& mmap) {
  if (!mmap.executable() || process::KindOf(mmap) != process::FileKind::kFile) return;
  process::MappedFile file{.identity = {std::string(mmap.path), mmap.build_id, mmap.major,
                                        mmap.minor, mmap.inode, mmap.generation},
                           .first_pid = mmap.pid,
                           .first_time_ns = mmap.id.time_ns};
  std::unique_lock lock(mutex_);
  if (tries_.size() >= kMostHeldFiles || tries_[file.identity] == kMostHoldTries ||
      hung_paths_.contains(file.identity.path)) {
    return;
  }
  ++tries_[file.identity];
  // A filesystem that hangs is likely to have more than one binary.
  const std::chrono::milliseconds patience(hung_paths_.empty() ? 3000 : 200);
  lock.unlock();
  std::packaged_task<void()> seek(
      [self = shared_from_this(), file = std::move(file)] { self->Seek(file); });
  const std::future<void> sought = seek.get_future();
  std::thread(std::move(seek)).detach();
  if (sought.wait_for(patience) == std::future_status::ready) return;
  Log(LogLevel::kWarning, "the filesystem of {} does not answer", EscapedText(mmap.path));
  lock.lock();
  if (sought.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    hung_paths_.emplace(mmap.path);
  }
}

void HeldFiles::Seek(const process::MappedFile& file) {
  LocatedBinary located = locator_.Locate(file);
  if (located.verdict.status != BinaryStatus::kVerified) located.elf.reset();
  // `cp` writes the next program into the same inode, which a package manager never does.
  const uint64_t size = located.elf ? located.elf->bytes().size() : UINT64_MAX;
  std::unique_lock lock(mutex_);
  if (file.first_time_ns != 0 && !file.identity.path.starts_with("/usr/") &&
      size <= kLargestHeldCopyBytes && copied_bytes_ + size <= kAllHeldCopiesBytes) {
    copied_bytes_ += size;
    lock.unlock();
    located.elf = CopyOfHeldFile(*located.elf);
    lock.lock();
  }
  hung_paths_.erase(file.identity.path);
  if (!located.elf) return;
  tries_[file.identity] = kMostHoldTries;
  held_.emplace(file.identity, std::move(located));
}

bool HeldFiles::IsHung(const process::FileIdentity& identity) const {
  const std::lock_guard lock(mutex_);
  return hung_paths_.contains(identity.path);
}

void HeldFiles::Keep(const std::string& key, int fd) {
  const std::lock_guard lock(mutex_);
  if (kept_.size() < kMostKeptFiles) kept_[key].Reset(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

UniqueFd HeldFiles::Reopen(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = kept_.find(key);
  if (found == kept_.end()) return {};
  return OpenRegularFile(fmt::format("/proc/self/fd/{}", found->second.get()));
}

LocatedBinary HeldFiles::Take(const process::FileIdentity& identity) {
  const std::lock_guard lock(mutex_);
  auto node = held_.extract(identity);
  return node ? std::move(node.mapped()) : LocatedBinary();
}

BinarySearch HoldFilesOf(perf::Recording& recording, BinarySearch search,
                         const RecordingFacts& facts) {
  if (!facts.is_pipe) return search;
  search.held = std::make_shared<HeldFiles>(search, facts);
  recording.WatchMappings([held = search.held](const perf::Mmap& mmap) { held->Hold(mmap); });
  return search;
}

}  // namespace unwindfs::binary
