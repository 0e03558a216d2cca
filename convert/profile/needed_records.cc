#include "convert/profile/needed_records.h"

#include <algorithm>
#include <variant>

#include "convert/perfdata/record_frame.h"

namespace unwindfs::profile {

Result<> NeededRecords::Follow(const perf::Record& record, const perf::Attr& attr) {
  if (record.type == perf::RecordType::kCgroup) {
    Cursor in = record.Body();
    const uint64_t id = in.U64();
    cgroups_[id] = in.CString();
    return {};
  }
  perf::Sideband sideband = TRY(perf::ParseSideband(record, attr));
  const auto* comm = std::get_if<perf::Comm>(&sideband);
  if (comm != nullptr && comm->exec()) code_before_exec_[comm->pid] = processes_.Code(comm->pid);
  const std::optional<process::Mapping> mapping = TRY(processes_.Apply(sideband));
  if (comm != nullptr) {
    names_[comm->tid] = {.comm = std::string(comm->name)};
    if (comm->exec() && written_.contains(comm->pid)) written_[comm->pid] = {.is_stale = true};
  } else if (const auto* task = std::get_if<perf::Task>(&sideband)) {
    FollowTask(*task, attr);
  } else if (auto* symbol = std::get_if<perf::Ksymbol>(&sideband)) {
    symbol->id.pid = symbol->id.tid = 0;  // Not the task that loaded it.
    perf::WriteRecord(*symbol, attr, writer_.records());
  } else if (auto* mmap = std::get_if<perf::Mmap>(&sideband)) {
    if (!mmap->executable()) {
      data_[{mmap->pid, mmap->start}] = {*mmap, std::string(mmap->path)};
    } else if (mapping && perf::CpuModeOf(mmap->misc) == perf::CpuMode::kKernel) {
      perf::WriteRecord(*mmap, attr, writer_.records());
      if (mapping->file->kind == process::FileKind::kKernel)
        ListBuildId(mapping->file->identity.path);
    } else if (mapping) {
      mmaps_[mapping->serial] = {*mmap, std::string(mmap->path)};
    }
  }
  return {};
}

void NeededRecords::FollowTask(const perf::Task& task, const perf::Attr& attr) {
  if (task.tid == task.pid) code_before_exec_.erase(task.pid);
  if (task.type == perf::RecordType::kExit) {
    if (!IsShown(task.tid)) return;
    perf::Task own = task;
    own.ppid = task.pid;
    own.ptid = task.tid;
    return perf::WriteRecord(own, attr, writer_.records());
  }
  if (const auto parent = names_.find(task.ptid); parent != names_.end()) {
    TaskName inherited{.comm = parent->second.comm};
    names_[task.tid] = std::move(inherited);
  } else if ((task.misc & perf::kMiscForkExec) == 0) {
    names_.erase(task.tid);
  }
  if (task.StartsProcess() && written_.contains(task.pid)) written_[task.pid] = {.is_stale = true};
}

bool NeededRecords::IsShown(uint32_t tid) const {
  const auto found = names_.find(tid);
  return found != names_.end() && found->second.is_written;
}

void NeededRecords::WriteFor(const perf::Sample& sample, const perf::Attr& attr) {
  WriteMappingBeforeExec(sample, attr);
  WriteName(sample, attr);
  WriteMappingOf(sample.ip, sample, attr);
  for (size_t i = 0; i < sample.callchain.size(); ++i)
    WriteMappingOf(sample.callchain[i], sample, attr);
  for (size_t i = 0; i < sample.branches.size(); ++i) {
    if (i % 3 != 2) WriteMappingOf(sample.branches[i], sample, attr);
  }
  if (auto data = data_.upper_bound({sample.pid, sample.addr}); data != data_.begin()) {
    auto& [mmap, path] = (--data)->second;
    if (mmap.pid == sample.pid && sample.addr - mmap.start < mmap.length) {
      mmap.path = path;
      WriteMmap(mmap, sample, attr);
      data_.erase(data);
    }
  }
  if (const auto cgroup = cgroups_.extract(sample.cgroup)) {
    ByteWriter& out = writer_.records();
    const size_t start = perf::BeginRecord(perf::RecordType::kCgroup, 0, out);
    out.U64(cgroup.key());
    perf::WriteName(cgroup.mapped(), out);
    perf::WriteSampleId(sample, attr, out);
    perf::EndRecord(start, out);
  }
}

void NeededRecords::WriteName(const perf::SampleId& id, const perf::Attr& attr) {
  TaskName& name = names_[id.tid];
  const bool is_exec = std::exchange(written_[id.pid].is_stale, false);
  const bool was_written = std::exchange(name.is_written, true);
  if (!is_exec && (was_written || name.comm.empty())) return;
  perf::WriteRecord(perf::Comm{.misc = static_cast<uint16_t>(is_exec ? perf::kMiscCommExec : 0),
                               .pid = id.pid,
                               .tid = id.tid,
                               .name = name.comm,
                               .id = id},
                    attr, writer_.records());
}

void NeededRecords::WriteMappingOf(uint64_t address, const perf::Sample& sample,
                                   const perf::Attr& attr) {
  const RuntimeAddr at{address};
  const process::Mapping* mapping = processes_.Code(sample.pid)->Find(at);
  if (mapping == nullptr) {
    mapping = processes_.Kernel()->Find(at);
    if (mapping != nullptr && paths_.insert(mapping->file->identity.path).second) {
      ListBuildId(mapping->file->identity.path);
    }
    return;
  }
  std::map<RuntimeAddr, process::Mapping>& written = written_[sample.pid].mappings;
  auto known = written.upper_bound(at);
  if (known != written.end() && known->second.Contains(at) &&
      known->second.serial == mapping->serial) {
    return;
  }
  known = written.upper_bound(mapping->start);
  while (known != written.end() && known->second.start < mapping->end) known = written.erase(known);
  written[mapping->end] = *mapping;
  WriteMapping(*mapping, sample, attr);
}

// The kernel announces an exec before it has loaded the program. Until it has, the user registers
// point into the old one, whose mappings perf keeps. The record of the exec must follow this one.
void NeededRecords::WriteMappingBeforeExec(const perf::Sample& sample, const perf::Attr& attr) {
  const auto old_code = code_before_exec_.find(sample.pid);
  if (old_code == code_before_exec_.end()) return;
  for (size_t i = 0; i < sample.callchain.size(); ++i) {
    const RuntimeAddr at{sample.callchain[i]};
    if (processes_.Code(sample.pid)->Find(at) != nullptr) return code_before_exec_.erase(old_code);
    if (const process::Mapping* mapping = old_code->second->Find(at)) {
      written_[sample.pid] = {.is_stale = true};
      return WriteMapping(*mapping, sample, attr);
    }
  }
}

void NeededRecords::WriteMapping(const process::Mapping& mapping, const perf::Sample& sample,
                                 const perf::Attr& attr) {
  const KeptMmap& kept = mmaps_[mapping.serial];
  perf::Mmap mmap = kept.mmap;
  mmap.path = kept.path;
  mmap.pgoff += Raw(mapping.start) - mmap.start;
  mmap.start = Raw(mapping.start);
  mmap.length = Raw(mapping.end) - mmap.start;
  paths_.insert(mapping.file->identity.path);
  ListBuildId(mapping.file->identity.path);
  WriteMmap(mmap, sample, attr);
}

void NeededRecords::WriteMmap(perf::Mmap mmap, const perf::Sample& sample, const perf::Attr& attr) {
  mmap.pid = sample.pid;
  mmap.tid = sample.tid;
  mmap.id = sample;
  perf::WriteRecord(mmap, attr, writer_.records());
}

void NeededRecords::ListBuildId(const std::string& path) {
  if (!listed_.insert(path).second) return;
  const auto entry = std::ranges::find(metadata_.build_ids, path, &perf::BuildIdEntry::path);
  if (entry != metadata_.build_ids.end()) writer_.AddBuildId(*entry);
}

}  // namespace unwindfs::profile
