#include "convert/cfi/binary_store.h"

#include <mutex>
#include <unordered_map>

#include "convert/binary/locator.h"
#include "convert/cfi/binary_rules.h"
#include "convert/cfi/jit_sources.h"

namespace unwindfs::cfi {

class BinaryStore::State {
 public:
  State(binary::BinarySearch search, binary::RecordingFacts facts)
      : compat_vdso_{.index = UINT32_MAX,
                     .kind = facts.compat_vdso_id.empty() ? process::FileKind::kSpecial
                                                          : process::FileKind::kVdso,
                     .identity = {.path = "[vdso32]", .build_id = facts.compat_vdso_id}},
        search_(std::move(search)),
        facts_(std::move(facts)),
        locator_(search_, facts_) {}

  BinaryRules& CompatVdso() { return Get(compat_vdso_); }

  BinaryRules& Get(const process::MappedFile& file) {
    // Only those who need the same file wait for its search.
    Slot& slot = SlotOf(file);
    const std::lock_guard lock(slot.mutex);
    if (!slot.binary) slot.binary = std::make_unique<BinaryRules>(locator_, file);
    return *slot.binary;
  }

  std::shared_ptr<const JitSources> Jit(const process::JitProcess& process, uint64_t time_ns) {
    const std::lock_guard lock(jit_mutex_);
    std::shared_ptr<const JitSources>& sources = jit_sources_[&process];
    if (!sources || !sources->Covers(time_ns)) {
      sources = std::make_shared<JitSources>(process, search_, facts_, time_ns, sources.get());
    }
    return sources;
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::unique_ptr<BinaryRules> binary;
  };

  Slot& SlotOf(const process::MappedFile& file) {
    const std::lock_guard lock(mutex_);
    return slots_[file.index];
  }

  const process::MappedFile compat_vdso_;
  const binary::BinarySearch search_;
  const binary::RecordingFacts facts_;
  const binary::BinaryLocator locator_;
  std::mutex mutex_;
  std::unordered_map<uint32_t, Slot> slots_;
  std::mutex jit_mutex_;
  std::unordered_map<const process::JitProcess*, std::shared_ptr<const JitSources>> jit_sources_;
};

BinaryStore::BinaryStore(binary::BinarySearch search, binary::RecordingFacts facts)
    : state_(std::make_unique<State>(std::move(search), std::move(facts))) {}

BinaryStore::~BinaryStore() = default;

binary::BinaryVerdict BinaryStore::Verdict(const process::MappedFile& file) {
  return Get(file).verdict();
}

BinaryRules& BinaryStore::Get(const process::MappedFile& file) { return state_->Get(file); }

BinaryRules& BinaryStore::CompatVdso() { return state_->CompatVdso(); }

std::shared_ptr<const JitSources> BinaryStore::Jit(const process::JitProcess& process,
                                                   uint64_t time_ns) {
  return state_->Jit(process, time_ns);
}

}  // namespace unwindfs::cfi
