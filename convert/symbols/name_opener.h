// Opens binaries for naming, and can begin on a thread of its own before anyone asks.
#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "convert/symbols/name_files.h"

namespace unwindfs::symbols {

class NameOpener {
 public:
  // Opens the `expected` ones in turn, until the first call of Open. It borrows `facts`.
  NameOpener(const binary::BinarySearch& search, const binary::RecordingFacts& facts,
             std::vector<BinaryToName> expected = {});
  NameOpener(const NameOpener&) = delete;
  NameOpener& operator=(const NameOpener&) = delete;
  ~NameOpener() { is_asked_ = true; }

  // Any thread may call these.
  std::unique_ptr<NameFiles> Open(const BinaryToName& binary);
  const binary::BinarySearch& search() const { return search_; }
  const binary::BinaryLocator& locator() const { return locator_; }
  const binary::RecordingFacts& facts() const { return facts_; }

 private:
  struct Slot {
    std::mutex mutex;
    std::unique_ptr<NameFiles> files;
    uint32_t pid = 0;  // In whose root they were looked for.
  };

  void OpenAhead(const std::vector<BinaryToName>& expected);

  std::mutex download_mutex_;
  binary::BinarySearch search_;
  const binary::RecordingFacts& facts_;
  binary::BinaryLocator locator_;
  std::map<process::FileIdentity, Slot> slots_;
  std::atomic<bool> is_asked_ = false;
  std::future<void> ahead_;  // Last, since it uses the others until it is destroyed.
};

}  // namespace unwindfs::symbols
