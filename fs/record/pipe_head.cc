#include "fs/record/pipe_head.h"

#include <algorithm>
#include <array>
#include <utility>

#include "convert/base/cursor.h"
#include "convert/base/file_io.h"
#include "convert/perfdata/anchors.h"
#include "convert/perfdata/recording.h"
#include "convert/profile/event_kind.h"

namespace unwindfs::record {
namespace {

// Where perf's description of the system ends. From perf 6.0 a record says so.
size_t DescriptionEnd(Bytes head) {
  using enum perf::RecordType;
  Cursor in(head);
  in.Skip(perf::kPipeHeaderSize);
  while (true) {
    const size_t end = in.position();
    const perf::RecordType type{in.U32()};
    in.Skip(2);
    Cursor body(in.Take(uint64_t{in.U16()} - perf::kRecordHeaderSize));
    if (type == kTracingData) in.Skip(body.U32());
    constexpr std::array kOfData = {kSample, kFinishedRound, kCompressed, kCompressed2, kAuxtrace};
    if (!in.ok() || std::ranges::count(kOfData, type) > 0) return end;
    if (type == kFinishedInit) return in.position();
  }
}

}  // namespace

Result<PipeHead> ParsePipeHead(Blob bytes) {
  PipeHead head{.bytes = std::move(bytes)};
  head.description_end = DescriptionEnd(head.bytes);
  const perf::RecordingFiles files{.main = TRY(CreateMemoryFile())};
  TRY(WriteAllAt(files.main.get(), Bytes(head.bytes).first(head.description_end), 0));
  const Result<perf::Recording> recording = perf::Recording::Open(files);
  if (!recording) return InContext("perf's output", recording.error());
  for (const perf::Event& event : recording->metadata().events) {
    if (!event.name.starts_with(perf::kAnchorEventName) &&
        profile::KindOf(event) != profile::EventKind::kDummy) {
      head.events.push_back(event);
    }
  }
  return head;
}

}  // namespace unwindfs::record
