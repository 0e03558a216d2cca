#include "convert/binary/held_binaries.h"

#include <memory>
#include <string>
#include <utility>

#include "convert/base/file_io.h"
#include "convert/process/file_table.h"

namespace unwindfs::binary {
namespace {

// Each takes one of the process's 65,530 mappings. Any others are opened when a sample needs them.
constexpr size_t kMostHeldFiles = 16384;
// A program that was missed may be built and run again, but code in a memfd is mapped all the time.
constexpr int kMostHoldTries = 8;
constexpr uint64_t kLargestHeldCopyBytes = 64 << 20;
constexpr uint64_t kAllHeldCopiesBytes = 512 << 20;

// No sample may ever need the file, so it is not worth a download.
BinarySearch WithoutDownloads(BinarySearch search) {
  search.download = nullptr;
  return search;
}

// By a system call, which fails where a read of the mapping would raise SIGBUS.
std::unique_ptr<ElfFile> CopyInMemory(const ElfFile& file) {
  const Result<UniqueFd> memory = CreateMemoryFile();
  if (!memory || !WriteAll(memory->get(), file.bytes())) return nullptr;
  std::unique_ptr<ElfFile> copy = ElfFile::FromFd(memory->get(), file.path());
  return copy && copy->build_id() == file.build_id() ? std::move(copy) : nullptr;
}

}  // namespace

HeldBinaries::HeldBinaries(BinarySearch search, RecordingFacts facts)
    : locator_(WithoutDownloads(std::move(search)), std::move(facts)) {}

void HeldBinaries::Hold(const perf::Mmap& mmap) {
  if (!mmap.executable() || process::KindOf(mmap) != process::FileKind::kFile ||
      tries_.size() >= kMostHeldFiles) {
    return;
  }
  const process::MappedFile file{.identity = {std::string(mmap.path), mmap.build_id, mmap.major,
                                              mmap.minor, mmap.inode, mmap.generation},
                                 .first_pid = mmap.pid,
                                 .first_time_ns = mmap.id.time_ns};
  int& tries = tries_[file.identity];
  if (tries == kMostHoldTries) return;
  ++tries;
  LocatedBinary located = locator_.Locate(file);
  if (located.verdict.status != BinaryStatus::kVerified) return;

  // `cp` writes the next program into the same inode, which a package manager never does.
  const uint64_t size = located.elf->bytes().size();
  if (file.first_time_ns != 0 && !mmap.path.starts_with("/usr/") && size <= kLargestHeldCopyBytes &&
      copied_bytes_ + size <= kAllHeldCopiesBytes) {
    if (std::unique_ptr<ElfFile> copy = CopyInMemory(*located.elf)) {
      located.elf = std::move(copy);
      copied_bytes_ += size;
    } else {
      return;
    }
  }
  tries = kMostHoldTries;
  const std::lock_guard lock(mutex_);
  held_.emplace(file.identity, std::move(located));
}

LocatedBinary HeldBinaries::Take(const process::FileIdentity& identity) {
  const std::lock_guard lock(mutex_);
  auto node = held_.extract(identity);
  return node ? std::move(node.mapped()) : LocatedBinary();
}

BinarySearch HoldBinariesOf(perf::Recording& recording, BinarySearch search,
                            const RecordingFacts& facts) {
  if (!facts.is_pipe) return search;
  search.held = std::make_shared<HeldBinaries>(search, facts);
  recording.WatchMappings([held = search.held](const perf::Mmap& mmap) { held->Hold(mmap); });
  return search;
}

}  // namespace unwindfs::binary
