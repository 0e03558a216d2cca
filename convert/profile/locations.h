// Numbers the distinct places that a view's frames are in, and the modules that hold them. The
// same code in two processes is one location, so it is named once.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "convert/process/address_space.h"
#include "convert/profile/module_names.h"

namespace unwindfs::profile {

using LocationId = uint32_t;

// What a thread was doing. The metrics show it as the innermost frame, in a module of its own.
enum class TaskState : uint8_t { kNone, kRunning, kBlocked, kPreempted };

constexpr bool IsOffCpu(TaskState state) { return state >= TaskState::kBlocked; }

// All of it is as the view has it.
struct Module {
  process::FileKind kind = process::FileKind::kSpecial;
  process::FileIdentity identity;  // The path is empty for what lies outside every mapping.
  bool in_kernel = false;
  uint32_t pid = 0;  // The first process that was seen in it. JIT code is that one's alone.
  uint32_t mapper_pid = 0;
  // The part of it that was mapped, as if every process had it where the first did.
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t start_offset = 0;
  TaskState task_state = TaskState::kNone;

  bool is_unknown() const { return identity.path.empty() && kind != process::FileKind::kAnonymous; }
  uint64_t AddressOf(uint64_t offset) const { return start + (offset - start_offset); }
  void Cover(uint64_t offset);  // Widens the part that was mapped.
};

struct Location {
  uint32_t module = 0;
  // From the start of the file, of the kernel or of the kernel module. For JIT code and outside
  // every mapping, the address in the view.
  uint64_t offset = 0;
  const AddressNames* names = nullptr;  // Null until names are looked up, and if there are none.
  // Without names, from the start of the function if the unwind tables give that, and else 0.
  uint64_t offset_in_symbol = 0;
  uint64_t since_ns = 0;  // When the JIT code that was hit came to this address: see CodeChanges.
  // It is the last byte of a call, and the view has the address after it, as perf shows it.
  bool is_before_return = false;
};

// By module and offset: the times, ascending, at which other code came to be there.
using CodeChanges = absl::flat_hash_map<std::pair<uint32_t, uint64_t>, std::vector<uint64_t>>;

class LocationTable {
 public:
  // `mapper_pid` is the process whose record made the mapping.
  LocationId Intern(RuntimeAddr address, const process::Mapping& mapping, uint32_t pid,
                    uint32_t mapper_pid, uint64_t time_ns = 0);
  LocationId InternUnknown(RuntimeAddr address, bool in_kernel);
  LocationId InternTaskState(TaskState state);

  // Once names are attached: a kernel caller that is at the very start of a function is in fact
  // the function before it, which ends in a call, unless an exception interrupted it there.
  void NameKernelCallsAtFunctionEnds();

  // How a kernel location was met.
  struct KernelUse {
    std::optional<LocationId> call;  // Of a caller: the byte before it.
    LocationId callee = 0;
    bool is_leaf = false;
  };

  std::vector<Module> modules;
  std::vector<Location> locations;
  std::vector<KernelUse> kernel_uses;  // By location, as far as any is the kernel's.
  CodeChanges changes;                 // Set before anything is interned.
  absl::flat_hash_set<uint32_t> pids_with_jit_dump;

 private:
  uint32_t ModuleOf(const process::Mapping& mapping, uint32_t pid, uint32_t mapper_pid);
  LocationId Intern(uint32_t module, uint64_t offset);
  LocationId InternAsOf(uint32_t module, uint64_t offset, uint64_t time_ns);

  // By MappedFile::index, then for JIT code by the two pids, and for a kernel module by its start.
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, uint32_t> module_ids_;
  std::optional<std::pair<std::pair<uint32_t, uint64_t>, uint32_t>> last_module_;  // One of those.
  std::vector<absl::flat_hash_map<uint64_t, LocationId>> location_ids_;  // By module and offset.
  absl::flat_hash_map<std::tuple<uint32_t, uint64_t, uint64_t>, LocationId>
      changed_ids_;  // And by since_ns.
};

}  // namespace unwindfs::profile
