// Knows what is running, at a cost that does not grow with how long the recording has gone on. perf
// describes the kernel, the cgroups and the running processes once. This does it again for each
// window, in records without a time as perf's are, but only for those that the window mentions.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/base/range_map.h"
#include "convert/base/result.h"
#include "convert/binary/listed_mappings.h"
#include "convert/perfdata/sideband.h"
#include "convert/windows/kernel_code.h"

namespace unwindfs::windows {

// What the machine says of a process now. It has no threads if it is gone.
struct ListedProcess {
  std::map<uint32_t, std::string> thread_names;  // By tid.
  std::vector<binary::ListedMapping> mappings;
};

struct Machine {
  // Asked only once records have been lost, which would otherwise be missed by every later window.
  std::function<ListedProcess(uint32_t pid)> list = [](uint32_t) { return ListedProcess(); };
  std::function<bool(uint32_t pid)> is_running = [](uint32_t) { return true; };
  std::function<std::string()> list_modules = [] { return std::string(); };  // As /proc/modules.
};

class Census {
 public:
  // Its records have the layout of `first_attr`, which is the recording's first.
  Census(const perf::Attr& first_attr, Machine machine)
      : attr_(first_attr),
        machine_(std::move(machine)),
        kernel_(first_attr, machine_.list_modules) {}

  // Describes the kernel.
  void BeginWindow(ByteWriter& out);
  // Forgets the tasks that have ended, unless a record has mentioned them since the last call: a
  // task is still sampled after its EXIT record, for as long as it takes to die.
  void ForgetEnded();
  // Describes the tasks that the record is about, and then takes it in. It is not a sample.
  Result<> Follow(const perf::Record& record, const perf::Attr& attr, ByteWriter& out);
  // These write nothing that the window has had.
  void DescribeSample(const perf::Sample& sample, ByteWriter& out);
  void DescribeTask(uint32_t pid, uint32_t tid, ByteWriter& out);
  void DescribeCgroup(uint64_t id, ByteWriter& out);

  bool IsAlive(uint32_t pid, uint32_t tid) const;

 private:
  struct KeptMmap {
    perf::Mmap mmap;  // But for its path.
    std::string path;
  };
  struct Piece {
    uint64_t start = 0;
    uint64_t end = 0;
    std::shared_ptr<const KeptMmap> whole;

    Piece From(uint64_t address) const { return {address, end, whole}; }
  };
  // Each `window` is the last that has had its description.
  struct Thread {
    std::string name;
    uint64_t window = 0;
    bool has_exited = false;
    bool is_mentioned = false;
  };
  struct Process {
    RangeMap<Piece> mappings;
    absl::flat_hash_map<uint32_t, Thread> threads;  // By tid.
    uint64_t window = 0;
    uint64_t whole_since = 0;  // The window from which its records are known to be all there.
  };
  struct Cgroup {
    std::string path;
    uint64_t window = 0;
  };

  void FollowMmap(const perf::Mmap& mmap);
  void FollowTask(const perf::Task& task, ByteWriter& out);
  void FollowComm(const perf::Comm& comm);
  void MakeWhole(uint32_t pid, Process& process);
  void ForgetUnannounced();

  const perf::Attr attr_;
  const Machine machine_;
  uint64_t window_ = 0;        // Counts from 1.
  uint64_t lossy_window_ = 0;  // The last, before this one, that lost records.
  bool has_lost_ = false;      // This one has.
  KernelCode kernel_;
  absl::flat_hash_map<uint32_t, Process> processes_;
  absl::flat_hash_map<uint64_t, Cgroup> cgroups_;
};

}  // namespace unwindfs::windows
