#include "convert/windows/census.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>
#include <variant>

#include "convert/perfdata/record_frame.h"
#include "convert/process/address_space.h"
#include "convert/process/file_table.h"

namespace unwindfs::windows {
namespace {

// No record says that a cgroup is gone, that memory was unmapped, or that a lost one was an EXIT.
constexpr size_t kMostCgroups = 1 << 15;
constexpr size_t kMostMappingsWithData = 1 << 14;
constexpr size_t kMostUncheckedProcesses = 1 << 14;

perf::SampleId Untimed(uint32_t pid, uint32_t tid) { return {.pid = pid, .tid = tid, .cpu = 0}; }

}  // namespace

void Census::BeginWindow(ByteWriter& out) {
  ForgetUnannounced();
  if (std::exchange(has_lost_, false)) lossy_window_ = window_;
  ++window_;
  kernel_.Describe(out);
}

void Census::ForgetEnded() {
  absl::erase_if(processes_, [](auto& process) {
    absl::erase_if(process.second.threads, [](auto& thread) {
      return !std::exchange(thread.second.is_mentioned, false) && thread.second.has_exited;
    });
    return process.second.threads.empty();
  });
}

void Census::ForgetUnannounced() {
  if (has_lost_ && processes_.size() > kMostUncheckedProcesses) {
    absl::erase_if(processes_, [this](const auto& process) {
      return process.second.window < window_ && !machine_.is_running(process.first);
    });
  }
  if (cgroups_.size() <= kMostCgroups) return;
  std::vector<uint64_t> mentions;
  mentions.reserve(cgroups_.size());
  for (const auto& [id, cgroup] : cgroups_) mentions.push_back(cgroup.window);
  const auto middle = mentions.begin() + std::ssize(mentions) / 2;
  std::ranges::nth_element(mentions, middle);
  absl::erase_if(cgroups_, [&](const auto& entry) { return entry.second.window < *middle; });
}

Result<> Census::Follow(const perf::Record& record, const perf::Attr& attr, ByteWriter& out) {
  has_lost_ |= record.type == perf::RecordType::kLost;
  if (record.type == perf::RecordType::kCgroup) {
    Cursor in = record.Body();
    const uint64_t id = in.U64();
    cgroups_[id] = {std::string(in.CString()), window_};
    return {};
  }
  const perf::Sideband sideband = TRY(perf::ParseSideband(record, attr));
  if (const auto* mmap = std::get_if<perf::Mmap>(&sideband)) {
    if (perf::CpuModeOf(mmap->misc) == perf::CpuMode::kKernel) {
      kernel_.Follow(*mmap);
    } else if (perf::CpuModeOf(mmap->misc) == perf::CpuMode::kUser) {
      DescribeTask(mmap->pid, mmap->tid, out);
      FollowMmap(*mmap);
    }
  } else if (const auto* comm = std::get_if<perf::Comm>(&sideband)) {
    DescribeTask(comm->pid, comm->tid, out);
    FollowComm(*comm);
  } else if (const auto* task = std::get_if<perf::Task>(&sideband)) {
    FollowTask(*task, out);
  } else if (const auto* symbol = std::get_if<perf::Ksymbol>(&sideband)) {
    kernel_.Follow(*symbol);
  } else if (record.type == perf::RecordType::kSwitch ||
             record.type == perf::RecordType::kSwitchCpuWide) {
    const perf::SampleId id = TRY(perf::SplitSampleId(record, attr)).id;
    DescribeTask(id.pid, id.tid, out);
  }
  return {};
}

// A binary's data is kept with its code, since it shows when that has been moved: see moved_text.h.
void Census::FollowMmap(const perf::Mmap& mmap) {
  RangeMap<Piece>& mappings = processes_[mmap.pid].mappings;
  const uint64_t end = Raw(process::EndOf(mmap.start, mmap.length));
  const bool is_anonymous = process::KindOf(mmap) == process::FileKind::kAnonymous;
  if (mmap.executable() || (!is_anonymous && (mmap.flags & MAP_SHARED) == 0 &&
                            mappings.size() < kMostMappingsWithData)) {
    return mappings.Map({mmap.start, end,
                         std::make_shared<const KeptMmap>(KeptMmap{mmap, std::string(mmap.path)})});
  }
  // A JIT makes its code writable for a moment, while frames on the stack still return into it.
  const Piece* replaced = mappings.Find(mmap.start);
  if (is_anonymous && replaced != nullptr && end <= replaced->end) {
    perf::Mmap code = replaced->whole->mmap;
    code.path = replaced->whole->path;
    if (process::KindOf(code) == process::FileKind::kAnonymous) return;
  }
  mappings.Unmap(mmap.start, end);
}

void Census::FollowComm(const perf::Comm& comm) {
  Process& process = processes_[comm.pid];
  if (comm.exec()) process = {.window = window_, .whole_since = window_};
  process.threads[comm.tid] = {.name = std::string(comm.name), .window = window_};
}

void Census::FollowTask(const perf::Task& task, ByteWriter& out) {
  if (task.type == perf::RecordType::kExit) {
    DescribeTask(task.pid, task.tid, out);
    processes_[task.pid].threads[task.tid].has_exited = true;
    return;
  }
  // perf's own FORK records name a parent that it may not describe.
  if (task.time_ns == 0 && task.id.time_ns == 0) return;
  DescribeTask(task.ppid, task.ptid, out);
  Process& parent = processes_[task.ppid];
  Thread child{.name = parent.threads[task.ptid].name, .window = window_};
  if (task.StartsProcess()) {
    Process copy{.mappings = parent.mappings, .window = window_, .whole_since = parent.whole_since};
    processes_[task.pid] = std::move(copy);
  }
  processes_[task.pid].threads[task.tid] = std::move(child);
}

void Census::MakeWhole(uint32_t pid, Process& process) {
  process.whole_since = window_;
  const ListedProcess listed = machine_.list(pid);
  for (const auto& [tid, name] : listed.thread_names) process.threads[tid].name = name;
  for (const binary::ListedMapping& mapping : listed.mappings) {
    const perf::Mmap mmap = mapping.AsRecord(pid, pid);
    // What was recorded is better, since it has the build id.
    const Piece* known = process.mappings.Find(mapping.start);
    const bool agrees = known != nullptr && known->end >= mapping.end &&
                        known->whole->mmap.executable() &&
                        mmap.path.starts_with(known->whole->path);
    if (mapping.is_executable && !agrees) FollowMmap(mmap);
  }
}

void Census::DescribeSample(const perf::Sample& sample, ByteWriter& out) {
  kernel_.DescribeNewModules(sample, out);
  DescribeTask(sample.pid, sample.tid, out);
  DescribeCgroup(sample.cgroup, out);
}

void Census::DescribeTask(uint32_t pid, uint32_t tid, ByteWriter& out) {
  if (pid == 0 || pid == perf::kNoPid || tid == perf::kNoPid) return;
  Process& process = processes_[pid];
  const bool is_new = std::exchange(process.window, window_) != window_;
  if (is_new && lossy_window_ != 0 && process.whole_since <= lossy_window_) MakeWhole(pid, process);
  Thread& thread = process.threads[tid];
  thread.is_mentioned = true;
  if (std::exchange(thread.window, window_) != window_ && !thread.name.empty()) {
    perf::WriteRecord(
        perf::Comm{.pid = pid, .tid = tid, .name = thread.name, .id = Untimed(pid, tid)}, attr_,
        out);
  }
  if (!is_new) return;
  process.mappings.ForEach([&](const Piece& piece) {
    perf::Mmap mmap = piece.whole->mmap;
    mmap.pid = pid;
    mmap.tid = tid;
    mmap.pgoff += piece.start - mmap.start;
    mmap.start = piece.start;
    mmap.length = piece.end - piece.start;
    mmap.path = piece.whole->path;
    mmap.id = Untimed(pid, tid);
    perf::WriteRecord(mmap, attr_, out);
  });
}

void Census::DescribeCgroup(uint64_t id, ByteWriter& out) {
  const auto found = cgroups_.find(id);
  if (found == cgroups_.end() || std::exchange(found->second.window, window_) == window_) return;
  const size_t start = perf::BeginRecord(perf::RecordType::kCgroup, 0, out);
  out.U64(id);
  perf::WriteName(found->second.path, out);
  perf::WriteSampleId(Untimed(0, 0), attr_, out);
  perf::EndRecord(start, out);
}

bool Census::IsAlive(uint32_t pid, uint32_t tid) const {
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return false;
  const auto thread = process->second.threads.find(tid);
  return thread != process->second.threads.end() && !thread->second.has_exited;
}

}  // namespace unwindfs::windows
