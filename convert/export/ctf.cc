// A CTF 1.8 trace: a `metadata` file, and for each CPU a stream of packets.
//
//   packet:  magic, stream id | first and last time, size in bits twice, 0 discarded, cpu | events
//   event:   id, time | fields
#include <algorithm>
#include <map>

#include "convert/export/ctf_events.h"
#include "convert/export/export.h"
#include "convert/export/packed_tree.h"
#include "convert/profile/trace_fields.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::exports {
namespace {

constexpr uint32_t kCtfMagic = 0xc1fc1fc1;
constexpr size_t kCtfPacketHeaderBytes = 52;
constexpr size_t kCtfPacketBytes = 64 << 10;
constexpr uint32_t kCtfMaxCpus = 8192;
// A tree takes one file at a time, so the streams of other CPUs wait in memory, up to this much.
constexpr uint64_t kCtfWaitingBytes = 64 << 20;

constexpr std::string_view kCtfPreamble = R"(/* CTF 1.8 */

typealias integer { size = 32; align = 8; signed = false; } := u32;
typealias integer { size = 64; align = 8; signed = false; } := u64;
typealias integer { size = 32; align = 8; signed = true; } := s32;
typealias integer { size = 64; align = 8; signed = true; } := s64;
typealias integer { size = 8; align = 8; signed = false; base = 16; } := x8;
typealias integer { size = 32; align = 8; signed = false; base = 16; } := x32;
typealias integer { size = 64; align = 8; signed = false; base = 16; } := x64;

trace {
	major = 1;
	minor = 8;
	byte_order = le;
	packet.header := struct { u32 magic; u32 stream_id; };
};

clock {
	name = perf_clock;
	description = "perf clock";
	freq = 1000000000;
	precision = 10;
	offset_s = 0;
	offset = 0;
	absolute = FALSE;
};

typealias integer { size = 64; align = 8; signed = false; map = clock.perf_clock.value; } := ns;

stream {
	id = 0;
	event.header := struct { u32 id; ns timestamp; };
	packet.context := struct {
		ns timestamp_begin;
		ns timestamp_end;
		u64 content_size;
		u64 packet_size;
		u64 events_discarded;
		u32 cpu_id;
	};
};
)";

// Trace Compass chooses its analyses by the last two.
std::string CtfEnvironment(const perf::Metadata& metadata) {
  return fmt::format(
      "\nenv {{\n\thost = {};\n\tsysname = \"Linux\";\n\trelease = {};\n\tversion = {};\n"
      "\tmachine = {};\n\tdomain = \"kernel\";\n\ttracer_name = \"perf\";\n}};\n",
      CtfLiteral(metadata.Text(perf::Feature::kHostname)),
      CtfLiteral(metadata.Text(perf::Feature::kOsRelease)),
      CtfLiteral(metadata.Text(perf::Feature::kVersion)),
      CtfLiteral(metadata.Text(perf::Feature::kArch)));
}

class CtfStream {
 public:
  explicit CtfStream(uint32_t cpu) : cpu_(cpu) {}

  void Add(uint32_t id, uint64_t time_ns, Bytes fields) {
    // Readers refuse a stream whose clock runs backwards, or past what a signed count can hold.
    last_ns_ = std::max(last_ns_, std::min<uint64_t>(time_ns, INT64_MAX - 1));
    if (events_.size() == 0) first_ns_ = last_ns_;
    events_.U32(id);
    events_.U64(last_ns_);
    events_.Append(fields);
    if (events_.size() >= kCtfPacketBytes) EndPacket();
  }

  void EndPacket() {
    if (events_.size() == 0) return;
    const uint64_t bits = (kCtfPacketHeaderBytes + events_.size()) * 8;
    packets_.U32(kCtfMagic);
    packets_.U32(0);
    for (const uint64_t value : {first_ns_, last_ns_, bits, bits, uint64_t{0}}) packets_.U64(value);
    packets_.U32(cpu_);
    packets_.Append(events_.bytes());
    events_.Clear();
  }

  Result<> Drain(TreeSink& tree) {
    if (packets_.size() > 0) TRY(tree.Append(packets_.bytes()));
    packets_.Clear();
    return {};
  }

 private:
  uint32_t cpu_;
  uint64_t first_ns_ = 0;
  uint64_t last_ns_ = 0;
  ByteWriter events_;
  ByteWriter packets_;
};

using CtfVisitor = std::function<Result<>(uint32_t cpu, uint32_t id, uint64_t time_ns, Bytes)>;

// As in perf's traces, what is not a sample, or has no CPU, goes to CPU 0.
Result<> ForEachCtfEvent(int view_fd, const CtfEvents& events, const CtfVisitor& visit) {
  ByteWriter fields;
  const auto on_sample = [&](size_t event, const perf::Sample& sample) {
    fields.Clear();
    events.EncodeSample(event, sample, fields);
    return visit(sample.cpu < kCtfMaxCpus ? sample.cpu : 0, event, sample.time_ns, fields.bytes());
  };
  const auto on_other = [&](const perf::Record& record, const perf::Attr& attr) -> Result<> {
    fields.Clear();
    const std::optional<uint32_t> id = TRY(events.EncodeOther(record, attr, fields));
    return id ? visit(0, *id, record.time_ns, fields.bytes()) : Result<>();
  };
  return profile::ReadView(view_fd, {on_sample, on_other});
}

// One pass over the view. The first stream goes straight to the tree.
Result<> WriteCtfStreams(int view_fd, const CtfEvents& events,
                         std::map<uint32_t, CtfStream> streams, TreeSink& tree) {
  const auto begin_file = [&](uint32_t cpu) { tree.BeginFile(fmt::format("perf_stream_{}", cpu)); };
  const uint32_t first_cpu = streams.begin()->first;
  begin_file(first_cpu);
  TRY(ForEachCtfEvent(view_fd, events,
                      [&](uint32_t cpu, uint32_t id, uint64_t time_ns, Bytes fields) -> Result<> {
                        const auto stream = streams.find(cpu);
                        if (stream == streams.end()) return {};
                        stream->second.Add(id, time_ns, fields);
                        return cpu == first_cpu ? stream->second.Drain(tree) : Result<>();
                      }));
  for (auto& [cpu, stream] : streams) {
    if (cpu != first_cpu) begin_file(cpu);
    stream.EndPacket();
    TRY(stream.Drain(tree));
  }
  return {};
}

}  // namespace

Result<> WriteCtf(const ExportInput& input, TreeSink& tree) {
  const int view_fd = input.profile.view.get();
  const perf::Metadata& metadata = input.profile.metadata;
  const CtfEvents events(metadata, TRY(profile::TraceFieldsOf(metadata)));
  tree.BeginFile("metadata");
  TRY(tree.Append(
      AsBytes(std::string(kCtfPreamble) + CtfEnvironment(metadata) + events.Declarations())));

  std::map<uint32_t, uint64_t> bytes_by_cpu;
  TRY(ForEachCtfEvent(view_fd, events,
                      [&](uint32_t cpu, uint32_t id, uint64_t time_ns, Bytes fields) -> Result<> {
                        bytes_by_cpu[cpu] += sizeof id + sizeof time_ns + fields.size();
                        return {};
                      }));
  for (auto next = bytes_by_cpu.begin(); next != bytes_by_cpu.end();) {
    std::map<uint32_t, CtfStream> streams;
    uint64_t waiting = 0;
    do {
      streams.emplace(next->first, next->first);
    } while (++next != bytes_by_cpu.end() && (waiting += next->second) <= kCtfWaitingBytes);
    TRY(WriteCtfStreams(view_fd, events, std::move(streams), tree));
  }
  return {};
}

}  // namespace unwindfs::exports
