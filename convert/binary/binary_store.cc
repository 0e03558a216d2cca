#include "convert/binary/binary_store.h"

#include <mutex>
#include <unordered_map>

#include "convert/binary/binary.h"
#include "convert/binary/locator.h"

namespace unwindfs {

class BinaryStore::State {
 public:
  State(BinarySearch search, RecordingFacts facts)
      : compat_vdso_{.index = UINT32_MAX,
                     .kind = facts.compat_vdso_id.empty() ? FileKind::kSpecial : FileKind::kVdso,
                     .identity = {.path = "[vdso32]", .build_id = facts.compat_vdso_id}},
        locator_(std::move(search), std::move(facts)) {}

  Binary& CompatVdso() { return Get(compat_vdso_); }

  Binary& Get(const MappedFile& file) {
    // Only those who need the same file wait for its search.
    Slot& slot = SlotOf(file);
    const std::lock_guard lock(slot.mutex);
    if (!slot.binary) slot.binary = std::make_unique<Binary>(locator_, file);
    return *slot.binary;
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::unique_ptr<Binary> binary;
  };

  Slot& SlotOf(const MappedFile& file) {
    const std::lock_guard lock(mutex_);
    return slots_[file.index];
  }

  const MappedFile compat_vdso_;
  const BinaryLocator locator_;
  std::mutex mutex_;
  std::unordered_map<uint32_t, Slot> slots_;
};

BinaryStore::BinaryStore(BinarySearch search, RecordingFacts facts)
    : state_(std::make_unique<State>(std::move(search), std::move(facts))) {}

BinaryStore::~BinaryStore() = default;

BinaryVerdict BinaryStore::Verdict(const MappedFile& file) { return Get(file).verdict(); }

Binary& BinaryStore::Get(const MappedFile& file) { return state_->Get(file); }

Binary& BinaryStore::CompatVdso() { return state_->CompatVdso(); }

}  // namespace unwindfs
