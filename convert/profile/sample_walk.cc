#include "convert/profile/sample_walk.h"

#include <array>
#include <optional>
#include <vector>

#include "convert/base/file_io.h"
#include "convert/base/text.h"
#include "convert/perfdata/sideband.h"
#include "convert/process/process_table.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

class SampleLocator {
 public:
  SampleLocator(const perf::Metadata& metadata, LocationTable& table, uint64_t view_bytes)
      : metadata_(metadata),
        table_(table),
        processes_(metadata),
        recent_bits_(view_bytes > kSmallViewBytes ? 14 : 10) {}

  Result<> Apply(const perf::Record& record, const perf::Attr& attr) {
    if (record.type == perf::RecordType::kCgroup) {
      Cursor in = record.Body();
      const uint64_t id = in.U64();
      cgroups_[id] = EscapedText(in.CString());
      return {};
    }
    const perf::Sideband sideband = TRY(perf::ParseSideband(record, attr));
    if (std::holds_alternative<std::monostate>(sideband)) return {};
    const std::optional<process::Mapping> mapping = TRY(processes_.Apply(sideband));
    if (const auto* mmap = std::get_if<perf::Mmap>(&sideband); mmap && mapping) {
      NoteMapping(*mmap, *mapping);
    } else if (const auto* comm = std::get_if<perf::Comm>(&sideband)) {
      comms_[comm->tid] = EscapedText(comm->name);
    } else if (record.type == perf::RecordType::kFork) {
      InheritComm(std::get<perf::Task>(sideband));
    }
    return {};
  }

  LocatedSample Locate(size_t event, const perf::Sample& sample) {
    const process::Snapshot& code = processes_.Code(sample.pid);
    layout_ = &layouts_[sample.pid % layouts_.size()];
    if (layout_->pid != sample.pid || layout_->code != code ||
        layout_->kernel != processes_.Kernel() || !table_.changes.empty()) {
      *layout_ = {sample.pid, code, processes_.Kernel(), ++layouts_seen_};
    }
    if (kernel_layout_.kernel != processes_.Kernel() || !table_.changes.empty()) {
      kernel_layout_ = {.kernel = processes_.Kernel(), .number = ++layouts_seen_};
    }
    time_ns_ = sample.time_ns;
    last_code_ = nullptr;

    frames_.clear();
    const perf::CpuMode own_mode = perf::CpuModeOf(sample.misc);
    perf::CpuMode mode = own_mode;
    std::optional<size_t> own_frames;
    std::optional<size_t> user_leaf;
    const perf::Attr& attr = metadata_.events[event].attr;
    const bool has_return_addresses = attr.wakeup == perf::kCallersAreReturnAddresses;
    for (size_t index = 0; index < sample.callchain.size(); ++index) {
      const uint64_t entry = sample.callchain[index];
      if (!perf::IsContextMarker(entry)) {
        const bool is_caller = mode == perf::CpuMode::kUser && user_leaf;
        if (mode == perf::CpuMode::kUser && !user_leaf) user_leaf = frames_.size();
        frames_.push_back(is_caller && has_return_addresses ? FindCall(entry) : Find(entry, mode));
        if (mode == perf::CpuMode::kKernel) NoteKernelFrame(entry);
        continue;
      }
      // A second marker among the user frames is where the inferred ones begin.
      if (entry == perf::kContextUser && mode == perf::CpuMode::kUser && !frames_.empty()) {
        own_frames = frames_.size();
      }
      if (entry == perf::kContextUserDeferred) ++index;
      mode = entry == perf::kContextKernel ? perf::CpuMode::kKernel
             : entry == perf::kContextUser ? perf::CpuMode::kUser
                                           : perf::CpuMode::kGuestKernel;
    }
    if (attr.Samples(perf::kSampleIp)) {
      const LocationId ip = Find(sample.ip, own_mode);
      if (frames_.empty() && own_mode == perf::CpuMode::kUser) user_leaf = 0;
      if (frames_.empty()) frames_.push_back(ip);
    }
    // With --call-graph lbr the processor keeps the calls that have not returned, innermost first.
    // They take the place of what the kernel made of the frame pointer, but not of unwound frames.
    if ((attr.branch_sample_type & perf::kBranchCallStack) != 0 && !sample.branches.empty()) {
      const size_t callers_begin = user_leaf ? *user_leaf + 1 : frames_.size();
      if (has_return_addresses || frames_.size() - callers_begin < sample.branches.size() / 3) {
        frames_.resize(callers_begin);
        own_frames.reset();
        AddBranchCallers(sample.branches);
      }
    }
    for (size_t index = 0; index < sample.branches.size(); ++index) {
      if (index % 3 != 2) Find(sample.branches[index], perf::CpuMode::kUnknown);
    }
    const auto inferred =
        static_cast<uint32_t>(frames_.size() - own_frames.value_or(frames_.size()));
    LocatedSample located{event, sample, CommOf(sample.tid), frames_, inferred};
    if (const auto cgroup = cgroups_.find(sample.cgroup); cgroup != cgroups_.end()) {
      located.cgroup = cgroup->second;
    }
    return located;
  }

  std::string_view CommOf(uint32_t tid) {
    const auto found = comms_.find(tid);
    if (found != comms_.end() && !found->second.empty()) return found->second;
    unnamed_ = tid == 0 ? "swapper" : fmt::format(":{}", static_cast<int32_t>(tid));
    return unnamed_;
  }

  const RecordedKernel& kernel() const { return kernel_; }

 private:
  // A process, for as long as none of its mappings and none of its code changes.
  struct Layout {
    uint32_t pid = 0;
    process::Snapshot code;
    process::Snapshot kernel;
    uint64_t number = 0;
  };
  // What an address was found to be.
  struct Recent {
    uint64_t address = 0;
    uint64_t layout = 0;
    LocationId location = 0;
    perf::CpuMode mode = perf::CpuMode::kUnknown;
  };
  // In such a view, a large table of them would only push all else out of the CPU's cache.
  static constexpr uint64_t kSmallViewBytes = 512 << 10;

  void AddBranchCallers(Words branches) {
    for (size_t index = 0; index < branches.size() && branches[index] != 0; index += 3) {
      frames_.push_back(Find(branches[index], perf::CpuMode::kUser));
    }
  }

  // The kernel's chain does not say which callers are return addresses, so both readings are named.
  void NoteKernelFrame(uint64_t address) {
    const LocationId id = frames_.back();
    if (id >= table_.kernel_uses.size()) table_.kernel_uses.resize(id + 1);
    LocationTable::KernelUse& use = table_.kernel_uses[id];
    if (frames_.size() == 1) {
      use.is_leaf = true;
    } else if (!use.call) {
      const bool has_byte_before = layout_->kernel->Find(RuntimeAddr{address - 1}) != nullptr;
      use.call = has_byte_before ? Find(address - 1, perf::CpuMode::kKernel) : id;
      use.callee = frames_[frames_.size() - 2];
    }
  }

  // A return address is past its call: on the next line, or even in the next function.
  LocationId FindCall(uint64_t return_address) {
    const LocationId id = Find(return_address - 1, perf::CpuMode::kUser);
    table_.locations[id].is_before_return = true;
    return id;
  }

  void NoteMapping(const perf::Mmap& mmap, const process::Mapping& mapping) {
    if (const std::string_view name = BaseName(mmap.path);
        name.starts_with("jit-") && name.find(".dump") != std::string_view::npos) {
      table_.pids_with_jit_dump.insert(mmap.pid);
    }
    if (mapping.file->kind == process::FileKind::kAnonymous) mappers_[mapping.serial] = mmap.pid;
    if (mapping.file->kind != process::FileKind::kKernel) return;
    kernel_ = {.build_id = mapping.file->identity.build_id,
               .reference_address = mmap.pgoff,
               .end_address = Raw(mapping.end)};
    if (mmap.path.size() > process::kKernelPath.size()) {
      kernel_.reference = mmap.path.substr(process::kKernelPath.size());
    }
  }

  void InheritComm(const perf::Task& task) {
    const auto parent = comms_.find(task.ptid);
    if (parent == comms_.end()) {
      if ((task.misc & perf::kMiscForkExec) == 0) comms_.erase(task.tid);
      return;
    }
    std::string inherited = parent->second;
    comms_[task.tid] = std::move(inherited);
  }

  LocationId Find(uint64_t address, perf::CpuMode mode) {
    Recent& recent = recent_[(address * 0x9e3779b97f4a7c15) >> (64 - recent_bits_)];
    const uint64_t layout =
        mode == perf::CpuMode::kKernel ? kernel_layout_.number : layout_->number;
    if (recent.address != address || recent.layout != layout || recent.mode != mode) {
      recent = {address, layout, LookUp(RuntimeAddr{address}, mode), mode};
    }
    return recent.location;
  }

  // The code of a guest or a hypervisor is in none of the mappings.
  LocationId LookUp(RuntimeAddr address, perf::CpuMode mode) {
    const process::Mapping* mapping = nullptr;
    if (mode == perf::CpuMode::kUser || mode == perf::CpuMode::kUnknown) {
      // Most frames are in the same file as the one before.
      if (last_code_ == nullptr || address < last_code_->start || address >= last_code_->end) {
        last_code_ = layout_->code->Find(address);
      }
      mapping = last_code_;
    }
    if (mapping == nullptr && (mode == perf::CpuMode::kKernel || mode == perf::CpuMode::kUnknown)) {
      mapping = layout_->kernel->Find(address);
    }
    if (mapping == nullptr) return table_.InternUnknown(address, mode == perf::CpuMode::kKernel);
    const bool is_jit = mapping->file->kind == process::FileKind::kAnonymous;
    const uint32_t pid = layout_->pid;
    return table_.Intern(address, *mapping, pid, is_jit ? mappers_[mapping->serial] : pid,
                         time_ns_);
  }

  const perf::Metadata& metadata_;
  LocationTable& table_;
  process::ProcessTable processes_;
  absl::flat_hash_map<uint32_t, std::string> comms_;    // By tid.
  absl::flat_hash_map<uint32_t, uint32_t> mappers_;     // By Mapping::serial, for JIT code.
  absl::flat_hash_map<uint64_t, std::string> cgroups_;  // Paths, by id.
  RecordedKernel kernel_;

  std::array<Layout, 64> layouts_;               // By pid, modulo their number.
  Layout kernel_layout_;                         // Which every process shares.
  const process::Mapping* last_code_ = nullptr;  // In the sample.
  uint64_t layouts_seen_ = 0;
  Layout* layout_ = nullptr;  // Of the sample.
  uint64_t time_ns_ = 0;
  const int recent_bits_;
  std::vector<Recent> recent_{size_t{1} << recent_bits_};
  std::vector<LocationId> frames_;
  std::string unnamed_;
};

}  // namespace

Result<RecordedKernel> WalkSamples(int view_fd, const perf::Metadata& metadata,
                                   LocationTable& table, const SampleVisitor& visit,
                                   const RecordVisitor& visit_record) {
  SampleLocator locator(metadata, table, TRY(SizeOfFile(view_fd)));
  const CommLookup comm_of = [&locator](uint32_t tid) { return locator.CommOf(tid); };
  const auto on_sample = [&](size_t event, const perf::Sample& sample) {
    return visit(locator.Locate(event, sample));
  };
  const auto on_other = [&](const perf::Record& record, const perf::Attr& attr) -> Result<> {
    if (visit_record) TRY(visit_record(record, attr, comm_of));
    return locator.Apply(record, attr);
  };
  TRY(ReadView(view_fd, {.on_sample = on_sample, .on_other = on_other}));
  return locator.kernel();
}

}  // namespace unwindfs::profile
