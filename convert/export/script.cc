// The layout of `perf script`, which many viewers import:
//
//   comm  4242 [001]   854.297116:     250000 cpu-clock:
//   <tab>            1199 leaf+0x19 (inlined)
//   <tab>            1199 outer+0x19 (/usr/bin/app)
//   <empty line>
#include <algorithm>

#include "convert/base/text.h"
#include "convert/export/export.h"
#include "convert/export/output.h"
#include "convert/profile/frame_labels.h"
#include "convert/profile/sample_walk.h"
#include "convert/profile/trace_fields.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::exports {
namespace {

// The lines of each location. perf prints a file offset for user code, and otherwise an address.
std::vector<std::string> FrameLines(const profile::Profile& profile) {
  const profile::FrameLabels labels =
      profile::LabelFrames(profile, profile::LabelDetail::kFunctions);
  std::vector<std::string> lines(labels.frames.size());
  for (size_t id = 0; id < lines.size(); ++id) {
    const profile::Location& location = profile.table.locations[id];
    const profile::Module& module = profile.table.modules[location.module];
    const uint64_t past_call = location.is_before_return ? 1 : 0;
    const uint64_t address = module.kind == process::FileKind::kKernel
                                 ? module.AddressOf(location.offset)
                                 : location.offset + past_call;
    for (const profile::FrameLabel& label : labels.frames[id]) {
      const std::string name = location.names == nullptr
                                   ? "[unknown]"
                                   : fmt::format("{}+{:#x}", labels.strings[label.function],
                                                 location.offset_in_symbol + past_call);
      lines[id] += fmt::format("\t{:16x} {} ({})\n", address, name,
                               label.kind == profile::FrameKind::kInlined
                                   ? "inlined"
                                   : profile::ModuleLabel(module, profile.report.policy));
    }
  }
  return lines;
}

void PrintTraceNumber(const profile::FieldLayout& layout, uint64_t value, TextOutput& out) {
  if (layout.is_hex) return out.Print("{:#x}", value);
  if (layout.field.is_signed) return out.Print("{}", static_cast<int64_t>(value));
  out.Print("{}", value);
}

void PrintTraceFields(const std::vector<profile::FieldLayout>& layouts, Bytes payload,
                      TextOutput& out) {
  const char* separator = "";
  for (const profile::FieldLayout& layout : layouts) {
    if (layout.field.is_common) continue;
    out.Print("{}{}=", std::exchange(separator, " "), EscapedText(layout.field.name));
    if (layout.shape == profile::FieldShape::kString) {
      out.Put(EscapedText(layout.StringIn(payload)));
    } else if (layout.shape == profile::FieldShape::kBytes) {
      for (const uint8_t byte : layout.BytesIn(payload)) out.Print("{:02x}", byte);
    } else {
      for (uint32_t index = 0; index < layout.count; ++index) {
        if (index > 0) out.Put(",");
        PrintTraceNumber(layout, layout.NumberIn(payload, index), out);
      }
    }
  }
}

}  // namespace

Result<> WriteScript(const ExportInput& input, int fd) {
  profile::Profile& profile = input.profile;
  const std::vector<perf::Event>& events = profile.metadata.events;
  const std::vector<std::string> lines = FrameLines(profile);
  const auto fields = TRY(profile::TraceFieldsOf(profile.metadata));
  std::vector<std::string> names;
  size_t name_width = 0;
  for (const perf::Event& event : events) {
    name_width = std::max(name_width, names.emplace_back(profile::EventName(event)).size());
  }

  TextOutput out(fd);
  const auto print = [&](const profile::LocatedSample& located) -> Result<> {
    const perf::Sample& sample = located.sample;
    const perf::Attr& attr = events[located.event].attr;
    out.Print("{} {:5} ", located.comm, static_cast<int32_t>(sample.tid));
    if (attr.Samples(perf::kSampleCpu)) out.Print("[{:03}] ", sample.cpu);
    out.Print("{:5}.{:06}: ", sample.time_ns / 1'000'000'000, sample.time_ns / 1000 % 1'000'000);
    if (attr.type != perf::kTypeTracepoint) out.Print("{:10} ", sample.period);
    out.Print("{:>{}}: ", names[located.event], name_width);
    PrintTraceFields(fields[located.event], sample.raw, out);
    out.Put("\n");
    for (const profile::LocationId frame : located.frames) {
      if (frame >= lines.size()) return Fail("the view changed while it was being exported");
      out.Put(lines[frame]);
    }
    out.Put("\n");
    return out.status();
  };
  TRY(profile::WalkSamples(input.profile.view.get(), profile.metadata, profile.table, print));
  return out.Flush();
}

}  // namespace unwindfs::exports
