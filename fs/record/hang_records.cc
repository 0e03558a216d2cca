#include "fs/record/hang_records.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string>

#include "convert/arch/machine.h"
#include "convert/base/byte_writer.h"
#include "convert/base/clock.h"
#include "convert/binary/host.h"
#include "convert/perfdata/record_frame.h"
#include "convert/perfdata/sample.h"
#include "convert/perfdata/sideband.h"
#include "convert/profile/event_kind.h"
#include "fs/record/blocked_threads.h"

namespace unwindfs::record {
namespace {

// The rest of a sample fits in what this leaves of a record.
constexpr size_t kBlockedStackBytes = 63 << 10;

bool SamplesSwitches(const perf::Event& event) {
  return profile::KindOf(event) == profile::EventKind::kSwitches &&
         !event.attr.Samples(perf::kSampleRead) && !event.ids.empty();
}

perf::SampleId IdOf(const perf::Event& event, uint32_t pid, uint32_t tid, uint64_t time_ns) {
  return {pid, tid, time_ns, event.ids[0], event.ids[0], 0};
}

// The registers that are not known are 0.
void WriteUserState(const BlockedThread& thread, const arch::Machine& machine,
                    const perf::Attr& attr, ByteWriter& out) {
  if (attr.Samples(perf::kSampleRegsUser)) {
    out.U64(thread.word_size == 4 ? perf::kAbi32 : perf::kAbi64);
    for (uint64_t left = attr.sample_regs_user; left != 0; left &= left - 1) {
      const int number = std::countr_zero(left);
      out.U64(number == machine.perf_pc                      ? thread.pc
              : number == machine.perf_registers[machine.sp] ? thread.sp
                                                             : 0);
    }
  }
  if (!attr.Samples(perf::kSampleStackUser)) return;
  // A copy that ends with its stack is no larger than that, so it does not pass for one cut short.
  const Bytes stack = Bytes(thread.stack).first(thread.stack.size() / 8 * 8);
  out.U64(stack.size());
  out.Append(stack);
  if (!stack.empty()) out.U64(stack.size());
}

void WriteBlockedSample(const BlockedThread& thread, const arch::Machine& machine,
                        const perf::Event& event, ByteWriter& out) {
  constexpr uint64_t kBeforeRegisters = (perf::kSampleRegsUser - 1) | perf::kSampleIdentifier;
  constexpr uint64_t kUserState = perf::kSampleRegsUser | perf::kSampleStackUser;
  const std::array<uint64_t, 2> leaf = {perf::kContextUser, thread.pc};
  // Room for the fields of sched_switch, of which the first is the tracepoint's number.
  const std::array<uint16_t, 64> payload = {static_cast<uint16_t>(event.attr.config)};
  perf::Sample sample;
  static_cast<perf::SampleId&>(sample) = IdOf(event, thread.pid, thread.tid, thread.time_ns);
  sample.ip = thread.pc;
  sample.period = 1;
  if (!event.attr.Samples(perf::kSampleStackUser))
    sample.callchain = Words(BytesOf<uint64_t>(leaf));
  if (event.attr.type == perf::kTypeTracepoint) sample.raw = BytesOf<uint16_t>(payload);

  const size_t start =
      perf::BeginRecord(perf::RecordType::kSample,
                        static_cast<uint16_t>(perf::CpuMode::kUser) | perf::kMiscSwitchOut, out);
  perf::Attr front = event.attr;
  front.sample_type &= kBeforeRegisters;
  perf::WriteSampleBody(sample, front, out);
  WriteUserState(thread, machine, event.attr, out);
  // Each of the later fields is one word when it has nothing to say.
  out.Zeros(8 * std::popcount(event.attr.sample_type & ~(kBeforeRegisters | kUserState)));
  perf::EndRecord(start, out);
}

void WriteUndescribedCode(const BlockedThread& thread, const perf::Event& event, ByteWriter& out) {
  for (const binary::ListedMapping& mapping : thread.undescribed_mappings) {
    perf::Mmap mmap = mapping.AsRecord(thread.pid, thread.tid);
    mmap.id = IdOf(event, thread.pid, thread.tid, 0);
    if (mapping.is_executable) perf::WriteRecord(mmap, event.attr, out);
  }
}

}  // namespace

std::optional<HangRecords> HangRecords::Begin(const RecordOptions& options,
                                              const std::vector<uint32_t>& earlier_pids,
                                              PipeHead& head) {
  const auto event = std::ranges::find_if(head.events, SamplesSwitches);
  if (event == head.events.end()) return std::nullopt;
  const perf::Attr& attr = event->attr;
  // The size that the user chose is a limit too.
  const size_t stack_bytes = options.Find("call-graph") != nullptr
                                 ? std::min<size_t>(attr.sample_stack_user, kBlockedStackBytes)
                                 : kBlockedStackBytes;
  const std::string uname = binary::Host::Current().arch;
  const bool has_user_chains =
      attr.Samples(perf::kSampleStackUser) || !attr.Has(perf::kAttrExcludeCallchainUser);
  ByteWriter out;
  const auto write = [&](const BlockedThread& thread) {
    WriteUndescribedCode(thread, *event, out);
    const arch::Machine* machine = arch::MachineOfTask(uname, thread.word_size);
    if (thread.pc != 0 && machine != nullptr && has_user_chains)
      WriteBlockedSample(thread, *machine, *event, out);
    const size_t start = perf::BeginRecord(perf::RecordType::kSwitch, perf::kMiscSwitchOut, out);
    perf::WriteSampleId(IdOf(*event, thread.pid, thread.tid, thread.time_ns), attr, out);
    perf::EndRecord(start, out);
  };
  ForEachBlockedThread(options, earlier_pids, static_cast<clockid_t>(attr.clockid), stack_bytes,
                       write);
  head.bytes.insert(head.bytes.begin() + static_cast<ptrdiff_t>(head.description_end),
                    out.bytes().begin(), out.bytes().end());
  HangRecords records;
  records.event_ = *event;
  return records;
}

Blob HangRecords::End(uint64_t time_ns) const {
  time_ns += ReadClockNs(static_cast<clockid_t>(event_.attr.clockid)) - MonotonicClockNs();
  ByteWriter out;
  const size_t start = perf::BeginRecord(perf::RecordType::kLostSamples, 0, out);
  out.U64(0);
  perf::WriteSampleId(IdOf(event_, perf::kNoPid, perf::kNoPid, time_ns), event_.attr, out);
  perf::EndRecord(start, out);
  return out.ToBlob();
}

}  // namespace unwindfs::record
