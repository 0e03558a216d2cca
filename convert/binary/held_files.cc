#include "convert/binary/held_files.h"

#include <memory>
#include <string>
#include <utility>

#include <fcntl.h>
#include <algorithm>
#include <chrono>
#include <functional>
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
// A large program is copied only once a sample needs it, which is soon.
constexpr uint64_t kLargestEarlyCopyBytes = 1 << 20;
constexpr uint64_t kAllHeldCopiesBytes = 64 << 20;
constexpr size_t kMostKnownParents = 1 << 16;
constexpr size_t kMostAncestors = 4;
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

void HeldFiles::NoteFork(const perf::Task& fork) {
  if (parents_.size() >= kMostKnownParents) parents_.clear();
  if (fork.pid != fork.ppid) parents_[fork.pid] = fork.ppid;
}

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
  // A container's process may be gone by now, and its ancestors lead to the same files.
  std::vector<uint32_t> pids = {mmap.pid};
  while (pids.size() <= kMostAncestors && parents_.contains(pids.back())) {
    pids.push_back(parents_[pids.back()]);
  }
  std::packaged_task<void()> seek(
      std::bind_front(&HeldFiles::Seek, shared_from_this(), std::move(file), std::move(pids)));
  const std::future<void> sought = seek.get_future();
  std::thread(std::move(seek)).detach();
  if (sought.wait_for(patience) == std::future_status::ready) return;
  Log(LogLevel::kWarning, "the filesystem of {} does not answer", EscapedText(mmap.path));
  lock.lock();
  if (sought.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    hung_paths_.emplace(mmap.path);
  }
}

void HeldFiles::Seek(process::MappedFile file, const std::vector<uint32_t>& pids) {
  LocatedBinary located;
  for (const uint32_t pid : pids) {
    file.first_pid = pid;
    located = locator_.Locate(file);
    const BinaryStatus status = located.verdict.status;
    if (status == BinaryStatus::kVerified || status == BinaryStatus::kNotNeeded) break;
  }
  if (located.verdict.status != BinaryStatus::kVerified) located.elf.reset();
  CopyIfAtRisk(file, kLargestEarlyCopyBytes, located);
  const std::lock_guard lock(mutex_);
  hung_paths_.erase(file.identity.path);
  if (!located.elf) return;
  tries_[file.identity] = kMostHoldTries;
  held_.emplace(file.identity, std::move(located));
}

// `cp` writes the next program into the same inode, which a package manager never does. A file that
// has been written over already is let go.
void HeldFiles::CopyIfAtRisk(const process::MappedFile& file, uint64_t most_bytes,
                             LocatedBinary& located) {
  if (!located.elf || file.first_time_ns == 0 || file.identity.path.starts_with("/usr/")) return;
  const uint64_t size = located.elf->bytes().size();
  if (size > most_bytes || copied_bytes_ + size > kAllHeldCopiesBytes) return;
  copied_bytes_ += size;
  located.elf = CopyOfHeldFile(*located.elf);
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

LocatedBinary HeldFiles::Take(const process::MappedFile& file) {
  std::unique_lock lock(mutex_);
  auto node = held_.extract(file.identity);
  lock.unlock();
  if (!node) return {};
  if (node.mapped().elf->bytes().size() > kLargestEarlyCopyBytes) {
    CopyIfAtRisk(file, kAllHeldCopiesBytes, node.mapped());
  }
  return std::move(node.mapped());
}

BinarySearch HoldFilesOf(perf::Recording& recording, BinarySearch search,
                         const RecordingFacts& facts) {
  if (!facts.is_pipe) return search;
  search.held = std::make_shared<HeldFiles>(search, facts);
  recording.WatchAhead([held = search.held, &recording](const perf::Record& record) -> Result<> {
    const perf::Attr& attr = recording.metadata().events[record.event].attr;
    if (record.type == perf::RecordType::kFork) {
      held->NoteFork(TRY(perf::ParseTask(record, attr)));
    } else {
      held->Hold(TRY(perf::ParseMmap(record, attr)));
    }
    return {};
  });
  return search;
}

}  // namespace unwindfs::binary
