// The records of a built recording. recording_container.cc wraps them into a file.
#include "tests/support/recording_builder.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <bit>
#include <stdexcept>

#include "convert/base/build_id.h"

namespace unwindfs {
namespace {

constexpr uint64_t kBuiltRecordStepNs = 1000;

void PackRegisters(uint64_t abi, uint64_t mask, const std::map<unsigned, uint64_t>& values,
                   uint64_t otherwise, const std::vector<uint64_t>& simd, Pack& out) {
  out.U64(abi == perf::kAbiNone || simd.empty() ? abi : abi | perf::kAbiSimd);
  if (abi == perf::kAbiNone) return;
  for (; mask != 0; mask &= mask - 1) {
    const auto found = values.find(std::countr_zero(mask));
    out.U64(found == values.end() ? otherwise : found->second);
  }
  if (!simd.empty()) out.Words({1, simd.size(), 1, 1}).Words(simd).U64(simd[0]);
}

std::map<unsigned, uint64_t> UserRegistersOf(TestArch arch, const SampleSpec& sample) {
  std::map<unsigned, uint64_t> regs = sample.regs;
  const uint64_t pc = sample.pc.value_or(sample.ip);
  if (arch == TestArch::kAarch64) {
    regs.insert({{29, sample.fp}, {30, sample.lr}, {31, sample.sp}, {32, pc}});
  } else {
    regs.insert({{6, sample.fp}, {7, sample.sp}, {8, pc}});
  }
  return regs;
}

void PackStack(const SampleSpec& sample, uint64_t abi, uint32_t size, Pack& out) {
  if (abi == perf::kAbiNone) {
    out.U64(0);
    return;
  }
  Pack stack;
  for (const uint64_t word : sample.stack) abi == perf::kAbi32 ? stack.U32(word) : stack.U64(word);
  stack.Text(sample.stack_tail);
  if (stack.size() > size) throw std::runtime_error("the stack is larger than its event copies");
  out.U64(size).Text(stack.str()).Fill(size - stack.size(), sample.stale).U64(stack.size());
}

void PackCounts(const std::vector<uint64_t>& counts, uint64_t format, size_t event, Pack& out) {
  const bool group = (format & perf::kReadGroup) != 0;
  out.U64(group ? counts.size() : counts.at(0));
  if ((format & perf::kReadTimeEnabled) != 0) out.U64(7001);
  if ((format & perf::kReadTimeRunning) != 0) out.U64(7000);
  for (size_t member = 0; member < (group ? counts.size() : 1); ++member) {
    if (group) out.U64(counts[member]);
    if ((format & perf::kReadId) != 0) out.U64(RecordingBuilder::IdOf(event + member));
    if ((format & perf::kReadLost) != 0) out.U64(3);
  }
}

void PackBranches(const SampleSpec& sample, uint64_t branch_type, Pack& out) {
  const size_t count = sample.branches.size() / 3;
  out.U64(count);
  if ((branch_type & perf::kBranchHwIndex) != 0) out.U64(sample.branch_hw_index);
  out.Words(sample.branches);
  if ((branch_type & perf::kBranchCounters) != 0) {
    out.Words(std::vector<uint64_t>(count, sample.branch_counter));
  }
}

}  // namespace

Pack& Pack::Put(uint64_t value, size_t size) {
  bytes_.append(reinterpret_cast<const char*>(&value), size);
  return *this;
}

Pack& Pack::Words(const std::vector<uint64_t>& values) {
  for (const uint64_t value : values) U64(value);
  return *this;
}

Pack& Pack::Text(std::string_view bytes) {
  bytes_ += bytes;
  return *this;
}

Pack& Pack::String(std::string_view text, size_t alignment, std::string_view fill) {
  return Text(text).U8(0).Fill(AlignUp(text.size() + 1, alignment) - text.size() - 1, fill);
}

Pack& Pack::SizedString(std::string_view text, std::string_view fill) {
  return U32(AlignUp(text.size() + 1, 64)).String(text, 64, fill);
}

Pack& Pack::Fill(size_t count, std::string_view fill) {
  if (fill.empty()) bytes_.append(count, '\0');
  for (size_t i = 0; i < count && !fill.empty(); ++i) bytes_ += fill[i % fill.size()];
  return *this;
}

RecordingBuilder::RecordingBuilder(TestArch arch) : arch_(arch) {
  TextFeature(perf::Feature::kArch, arch == TestArch::kAarch64  ? "aarch64"
                                    : arch == TestArch::kX86_32 ? "i686"
                                                                : "x86_64");
}

RecordingBuilder& RecordingBuilder::Event(EventSpec event) {
  const uint64_t all_regs = arch_ == TestArch::kAarch64  ? 0x1'ffff'ffff
                            : arch_ == TestArch::kX86_32 ? 0xffff
                                                         : 0xff'0fff;
  const auto samples = [&](uint64_t bit) { return (event.sample_type & bit) != 0; };
  if (samples(perf::kSampleRegsUser) && event.regs_user == 0) event.regs_user = all_regs;
  if (samples(perf::kSampleRegsIntr) && event.regs_intr == 0) event.regs_intr = all_regs;
  if (samples(perf::kSampleStackUser)) {
    event.flags |= perf::kAttrExcludeCallchainUser;
  } else {
    event.stack_size = 0;
  }
  events_.push_back(std::move(event));
  return *this;
}

const EventSpec& RecordingBuilder::CurrentEvent() {
  if (events_.empty()) Event({});
  return events_.at(event_);
}

RecordingBuilder& RecordingBuilder::On(size_t event) {
  event_ = event;
  return *this;
}

RecordingBuilder& RecordingBuilder::Task(uint32_t pid, std::optional<uint32_t> tid) {
  pid_ = pid;
  tid_ = tid.value_or(pid);
  return *this;
}

RecordingBuilder& RecordingBuilder::Cpu(uint32_t cpu) {
  cpu_ = cpu;
  return *this;
}

RecordingBuilder& RecordingBuilder::At(uint64_t time_ns) {
  time_ns_ = time_ns;
  return *this;
}

RecordingBuilder& RecordingBuilder::Part(size_t part) {
  part_ = part;
  if (parts_.size() <= part) parts_.resize(part + 1);
  return *this;
}

RecordingBuilder& RecordingBuilder::Padding(std::string fill) {
  fill_ = std::move(fill);
  return *this;
}

RecordingBuilder& RecordingBuilder::Sample(const SampleSpec& sample) {
  const EventSpec& event = CurrentEvent();
  const auto has = [&](uint64_t bits) { return (event.sample_type & bits) != 0; };
  const uint64_t native_abi = arch_ == TestArch::kX86_32 ? perf::kAbi32 : perf::kAbi64;
  const uint64_t abi = sample.abi.value_or(native_abi);
  Pack out;
  if (has(perf::kSampleIdentifier)) out.U64(IdOf(event_));
  if (has(perf::kSampleIp)) out.U64(sample.ip);
  if (has(perf::kSampleTid)) out.U32(pid_).U32(tid_);
  if (has(perf::kSampleTime)) out.U64(time_ns_);
  if (has(perf::kSampleAddr)) out.U64(sample.addr);
  if (has(perf::kSampleId)) out.U64(IdOf(event_));
  if (has(perf::kSampleStreamId)) out.U64(IdOf(event_));
  if (has(perf::kSampleCpu)) out.U32(cpu_).Fill(4, fill_);
  if (has(perf::kSamplePeriod)) out.U64(sample.period);
  if (has(perf::kSampleRead)) PackCounts(sample.counts, event.read_format, event_, out);
  if (has(perf::kSampleCallchain)) out.U64(sample.callchain.size()).Words(sample.callchain);
  if (has(perf::kSampleRaw)) {
    const size_t size = AlignUp(sample.raw.size() + 4, 8) - 4;
    out.U32(size).Text(sample.raw).Fill(size - sample.raw.size(), fill_);
  }
  if (has(perf::kSampleBranchStack)) PackBranches(sample, event.branch_sample_type, out);
  if (has(perf::kSampleRegsUser)) {
    PackRegisters(abi, event.regs_user, UserRegistersOf(arch_, sample), 0, sample.simd, out);
  }
  if (has(perf::kSampleStackUser)) PackStack(sample, abi, event.stack_size, out);
  if (has(perf::kSampleWeight | perf::kSampleWeightStruct)) out.U64(sample.weight);
  if (has(perf::kSampleDataSrc)) out.U64(sample.data_src);
  if (has(perf::kSampleTransaction)) out.U64(sample.transaction);
  if (has(perf::kSampleRegsIntr)) {
    PackRegisters(native_abi, event.regs_intr, {}, sample.intr_reg, sample.simd, out);
  }
  if (has(perf::kSamplePhysAddr)) out.U64(sample.phys_addr);
  if (has(perf::kSampleCgroup)) out.U64(sample.cgroup);
  if (has(perf::kSampleDataPageSize)) out.U64(sample.data_page_size);
  if (has(perf::kSampleCodePageSize)) out.U64(sample.code_page_size);
  if (has(perf::kSampleAux)) {
    const size_t size = AlignUp(sample.aux.size(), 8);
    out.U64(size).Text(sample.aux).Fill(size - sample.aux.size(), fill_);
  }
  Add(perf::RecordType::kSample, static_cast<uint16_t>(sample.mode), out.str());
  return *this;
}

RecordingBuilder& RecordingBuilder::Mmap(std::string_view path, uint64_t start, uint64_t length,
                                         const MmapSpec& spec) {
  const bool kernel = spec.mode == perf::CpuMode::kKernel;
  auto misc = static_cast<uint16_t>(spec.mode);
  if (!spec.executable) misc |= perf::kMiscMmapData;
  Pack out;
  out.U32(kernel ? perf::kNoPid : pid_).U32(kernel ? 0 : tid_).Words({start, length, spec.pgoff});
  if (spec.type == perf::RecordType::kMmap2) {
    if (spec.build_id.empty()) {
      out.U32(major(spec.device)).U32(minor(spec.device)).U64(spec.inode).U64(spec.generation);
    } else {
      const BuildId id = BuildId::FromHex(spec.build_id).value();
      out.U8(id.bytes().size()).Fill(3, fill_).Text(AsText(id.bytes()));
      out.Fill(BuildId::kMaxSize - id.bytes().size());
      misc |= perf::kMiscMmapBuildId;
    }
    out.U32(PROT_READ | (spec.executable ? PROT_EXEC : PROT_WRITE)).U32(MAP_PRIVATE);
  }
  return Record(spec.type, out.String(path, 8, fill_).str(), misc);
}

RecordingBuilder& RecordingBuilder::KernelMmap(uint64_t start, uint64_t length) {
  return Mmap("[kernel.kallsyms]_text", start, length,
              {.pgoff = start, .type = perf::RecordType::kMmap, .mode = perf::CpuMode::kKernel});
}

RecordingBuilder& RecordingBuilder::Comm(std::string_view name, bool exec) {
  return Record(perf::RecordType::kComm, Pack().U32(pid_).U32(tid_).String(name, 8, fill_).str(),
                exec ? perf::kMiscCommExec : 0);
}

RecordingBuilder& RecordingBuilder::Fork(uint32_t pid, std::optional<uint32_t> tid, uint16_t misc) {
  return Record(perf::RecordType::kFork,
                Pack().U32(pid).U32(pid_).U32(tid.value_or(pid)).U32(tid_).U64(time_ns_).str(),
                misc);
}

RecordingBuilder& RecordingBuilder::Exit() {
  return Record(perf::RecordType::kExit,
                Pack().U32(pid_).U32(1).U32(tid_).U32(1).U64(time_ns_).str());
}

RecordingBuilder& RecordingBuilder::Lost(uint64_t count) {
  return Record(perf::RecordType::kLost, Pack().U64(IdOf(event_)).U64(count).str());
}

RecordingBuilder& RecordingBuilder::Switch(bool out, std::optional<uint32_t> other_pid) {
  const uint16_t misc = out ? 1 << 13 : 0;
  if (!other_pid) return Record(perf::RecordType::kSwitch, "", misc);
  return Record(perf::RecordType::kSwitchCpuWide, Pack().U32(*other_pid).U32(*other_pid).str(),
                misc);
}

RecordingBuilder& RecordingBuilder::Ksymbol(std::string_view name, uint64_t start, uint32_t length,
                                            bool unregister) {
  Pack out;
  out.U64(start).U32(length).U16(1).U16(unregister ? 1 : 0).String(name, 8, fill_);
  return Record(perf::RecordType::kKsymbol, out.str());
}

RecordingBuilder& RecordingBuilder::Cgroup(uint64_t id, std::string_view path) {
  return Record(perf::RecordType::kCgroup, Pack().U64(id).String(path, 8, fill_).str());
}

RecordingBuilder& RecordingBuilder::Namespaces(uint64_t device, uint64_t inode) {
  constexpr uint64_t kCount = 7;
  Pack out;
  out.U32(pid_).U32(tid_).U64(kCount);
  for (uint64_t i = 0; i < kCount; ++i) out.U64(device).U64(inode + i);
  return Record(perf::RecordType::kNamespaces, out.str());
}

RecordingBuilder& RecordingBuilder::TextPoke(uint64_t address, std::string_view before,
                                             std::string_view after) {
  return Record(
      perf::RecordType::kTextPoke,
      Pack().U64(address).U16(before.size()).U16(after.size()).Text(before).Text(after).str());
}

RecordingBuilder& RecordingBuilder::Deferred(uint64_t cookie, const std::vector<uint64_t>& frames) {
  return Record(perf::RecordType::kCallchainDeferred,
                Pack().U64(cookie).U64(frames.size()).Words(frames).str(),
                static_cast<uint16_t>(perf::CpuMode::kUser));
}

RecordingBuilder& RecordingBuilder::Auxtrace(std::string_view trace) {
  const size_t size = AlignUp(trace.size(), 8);
  Record(perf::RecordType::kAuxtrace,
         Pack().Words({size, 0, 0}).U32(0).U32(tid_).U32(cpu_).U32(0).str());
  parts_[part_].back().bytes += Pack().Text(trace).Fill(size - trace.size()).str();
  return *this;
}

RecordingBuilder& RecordingBuilder::Round() { return Record(perf::RecordType::kFinishedRound, ""); }

RecordingBuilder& RecordingBuilder::Record(perf::RecordType type, std::string_view body,
                                           uint16_t misc) {
  Pack out;
  out.Text(body).Fill(AlignUp(body.size(), 8) - body.size(), fill_);
  if (perf::IsKernelRecord(type) && type != perf::RecordType::kSample) out.Text(SampleId());
  Add(type, misc, out.str());
  return *this;
}

std::string RecordingBuilder::SampleId() {
  const EventSpec& event = CurrentEvent();
  if ((event.flags & perf::kAttrSampleIdAll) == 0) return "";
  const auto has = [&](uint64_t bits) { return (event.sample_type & bits) != 0; };
  Pack out;
  if (has(perf::kSampleTid)) out.U32(pid_).U32(tid_);
  if (has(perf::kSampleTime)) out.U64(time_ns_);
  if (has(perf::kSampleId)) out.U64(IdOf(event_));
  if (has(perf::kSampleStreamId)) out.U64(IdOf(event_));
  if (has(perf::kSampleCpu)) out.U32(cpu_).Fill(4, fill_);
  if (has(perf::kSampleIdentifier)) out.U64(IdOf(event_));
  return out.str();
}

void RecordingBuilder::Add(perf::RecordType type, uint16_t misc, std::string_view body) {
  if (body.size() + perf::kRecordHeaderSize > UINT16_MAX)
    throw std::runtime_error("record too large");
  Pack out;
  out.U32(static_cast<uint32_t>(type))
      .U16(misc)
      .U16(body.size() + perf::kRecordHeaderSize)
      .Text(body);
  parts_[part_].push_back({.type = type, .bytes = out.str()});
  if (perf::IsKernelRecord(type)) time_ns_ += kBuiltRecordStepNs;
}

std::string RecordingBuilder::RecordBytes() const { return Data(part_, {}); }

}  // namespace unwindfs
