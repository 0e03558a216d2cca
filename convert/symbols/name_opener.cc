#include "convert/symbols/name_opener.h"

#include <utility>

namespace unwindfs::symbols {
namespace {

constexpr size_t kMostBytesAhead = 32 << 20;

binary::BinarySearch WithOneDownloadAtATime(binary::BinarySearch search, std::mutex& mutex) {
  if (!search.download) return search;
  search.download = [&mutex, download = search.download](const BuildId& id,
                                                         binary::Artifact artifact) {
    const std::lock_guard lock(mutex);
    return download(id, artifact);
  };
  return search;
}

}  // namespace

NameOpener::NameOpener(const binary::BinarySearch& search, const binary::RecordingFacts& facts,
                       std::vector<BinaryToName> expected)
    : search_(WithOneDownloadAtATime(search, download_mutex_)),
      facts_(facts),
      locator_(search_, facts) {
  if (expected.empty()) return;
  for (const BinaryToName& binary : expected) slots_.try_emplace(binary.identity);
  // If the system allows no more threads, it never runs.
  ahead_ = std::async(std::launch::async | std::launch::deferred, &NameOpener::OpenAhead, this,
                      std::move(expected));
}

void NameOpener::OpenAhead(const std::vector<BinaryToName>& expected) {
  size_t bytes = 0;
  for (const BinaryToName& binary : expected) {
    Slot& slot = slots_.at(binary.identity);
    const std::lock_guard lock(slot.mutex);
    if (is_asked_ || bytes > kMostBytesAhead) return;
    slot.files = NameFiles::Open(binary, locator_);
    slot.pid = binary.pid;
    if (slot.files) bytes += slot.files->bytes;
  }
}

std::unique_ptr<NameFiles> NameOpener::Open(const BinaryToName& binary) {
  is_asked_ = true;
  if (const auto slot = slots_.find(binary.identity); slot != slots_.end()) {
    const std::lock_guard lock(slot->second.mutex);
    std::unique_ptr<NameFiles> files = std::move(slot->second.files);
    // The root of another process may have the debug file that was not found.
    if (files && (slot->second.pid == binary.pid || HasDwarf(files->sources()))) return files;
  }
  return NameFiles::Open(binary, locator_);
}

}  // namespace unwindfs::symbols
