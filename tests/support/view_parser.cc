#include "tests/support/view_parser.h"

#include <algorithm>
#include <stdexcept>

#include "convert/base/build_id.h"
#include "convert/base/cursor.h"

namespace unwindfs {
namespace {

void ExpectInView(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(std::string("bad view: ") + what);
}

std::vector<uint64_t> TakeViewWords(Cursor& in, uint64_t count) {
  std::vector<uint64_t> words(in.Count(count, 8));
  for (uint64_t& word : words) word = in.U64();
  return words;
}

ViewEvent ParseViewAttr(Cursor& outer) {
  Cursor peek = outer;
  peek.U32();
  const uint32_t size = peek.U32();
  std::string bytes(AsText(outer.Take(size)));
  ExpectInView(size >= 64 && size <= 136 && outer.ok(), "size of an attr");
  bytes.resize(136);
  Cursor in(AsBytes(bytes));
  perf::Attr attr;
  attr.type = in.U32();
  in.U32();
  for (uint64_t* field :
       {&attr.config, &attr.sample_period, &attr.sample_type, &attr.read_format, &attr.flags}) {
    *field = in.U64();
  }
  attr.wakeup = in.U32();
  attr.bp_type = in.U32();
  for (uint64_t* field :
       {&attr.config1, &attr.config2, &attr.branch_sample_type, &attr.sample_regs_user}) {
    *field = in.U64();
  }
  attr.sample_stack_user = in.U32();
  attr.clockid = in.U32();
  attr.sample_regs_intr = in.U64();
  attr.aux_watermark = in.U32();
  attr.sample_max_stack = in.U16();
  in.U16();
  attr.aux_sample_size = in.U32();
  in.U32();
  attr.sig_data = in.U64();
  attr.config3 = in.U64();
  ExpectInView(!attr.Samples(perf::kSampleRegsUser | perf::kSampleStackUser |
                             perf::kSampleRegsIntr | perf::kSampleAux),
               "an attr asks for registers, stacks or AUX data");
  return {.attr = attr, .attr_size = size};
}

size_t EventOfViewSample(const std::vector<ViewEvent>& events, Cursor in) {
  ExpectInView(!events.empty(), "a sample before any attr");
  if (events.size() == 1) return 0;
  const perf::Attr& first = events[0].attr;
  if (!first.Samples(perf::kSampleIdentifier)) {
    in.Skip(8ULL * std::popcount(first.sample_type & (perf::kSampleIp | perf::kSampleTid |
                                                      perf::kSampleTime | perf::kSampleAddr)));
  }
  const uint64_t id = in.U64();
  for (size_t i = 0; i < events.size(); ++i) {
    if (std::count(events[i].ids.begin(), events[i].ids.end(), id) > 0) return i;
  }
  ExpectInView(id == 0, "a sample of no event");
  return 0;
}

std::vector<uint64_t> TakeViewCounts(Cursor& in, uint64_t format) {
  const uint64_t times = std::popcount(format & (perf::kReadTimeEnabled | perf::kReadTimeRunning));
  const uint64_t each = 1 + std::popcount(format & (perf::kReadId | perf::kReadLost));
  if ((format & perf::kReadGroup) == 0) return TakeViewWords(in, times + each);
  return TakeViewWords(in, 1 + times + Cursor(in).U64() * each);
}

ViewSample ParseViewSample(const std::vector<ViewEvent>& events, uint16_t misc, Cursor in) {
  ViewSample sample{.event = EventOfViewSample(events, in), .misc = misc};
  const perf::Attr& attr = events[sample.event].attr;
  const auto word = [&](uint64_t bits, uint64_t& field) {
    if (attr.Samples(bits)) field = in.U64();
  };
  word(perf::kSampleIdentifier, sample.id);
  word(perf::kSampleIp, sample.ip);
  if (attr.Samples(perf::kSampleTid)) {
    sample.pid = in.U32();
    sample.tid = in.U32();
  }
  word(perf::kSampleTime, sample.time_ns);
  word(perf::kSampleAddr, sample.addr);
  word(perf::kSampleId, sample.id);
  word(perf::kSampleStreamId, sample.stream_id);
  if (attr.Samples(perf::kSampleCpu)) {
    sample.cpu = in.U32();
    ExpectInView(in.U32() == 0, "padding after a cpu");
  }
  word(perf::kSamplePeriod, sample.period);
  if (attr.Samples(perf::kSampleRead)) sample.read = TakeViewCounts(in, attr.read_format);
  if (attr.Samples(perf::kSampleCallchain)) sample.callchain = TakeViewWords(in, in.U64());
  if (attr.Samples(perf::kSampleRaw)) sample.raw = AsText(in.Take(in.U32()));
  if (attr.Samples(perf::kSampleBranchStack)) {
    const uint64_t count = in.U64();
    if ((attr.branch_sample_type & perf::kBranchHwIndex) != 0) sample.branch_hw_index = in.U64();
    sample.branches = TakeViewWords(in, count * 3);
    if ((attr.branch_sample_type & perf::kBranchCounters) != 0) {
      sample.branch_counters = TakeViewWords(in, count);
    }
  }
  word(perf::kSampleWeight | perf::kSampleWeightStruct, sample.weight);
  word(perf::kSampleDataSrc, sample.data_src);
  word(perf::kSampleTransaction, sample.transaction);
  word(perf::kSamplePhysAddr, sample.phys_addr);
  word(perf::kSampleCgroup, sample.cgroup);
  word(perf::kSampleDataPageSize, sample.data_page_size);
  word(perf::kSampleCodePageSize, sample.code_page_size);
  ExpectInView(in.ok() && in.left() == 0, "a sample's size differs from its layout's");
  return sample;
}

ViewMmap ParseViewMmap(perf::RecordType type, uint16_t misc, Cursor in) {
  ViewMmap mmap{.misc = misc,
                .pid = in.U32(),
                .tid = in.U32(),
                .start = in.U64(),
                .length = in.U64(),
                .pgoff = in.U64()};
  if (type == perf::RecordType::kMmap2) {
    if ((misc & perf::kMiscMmapBuildId) != 0) {
      const size_t size = in.U32() & 0xff;
      mmap.build_id = BuildId(in.Take(20)).Hex().substr(0, size * 2);
    } else {
      mmap.device = in.U64();
      mmap.inode = in.U64();
      mmap.generation = in.U64();
    }
    in.U64();
  }
  mmap.path = in.CString();
  ExpectInView(in.ok(), "a short MMAP record");
  return mmap;
}

void ParseViewBuildId(uint16_t misc, Cursor in, ParsedView& view) {
  in.U32();
  const std::string hex = BuildId(in.Take(20)).Hex();
  const size_t size = in.U32() & 0xff;
  view.build_ids.emplace(in.CString(),
                         (misc & perf::kMiscBuildIdSize) != 0 ? hex.substr(0, size * 2) : hex);
}

void ParseViewRecords(Cursor in, ParsedView& view) {
  while (in.left() > 0) {
    const auto type = static_cast<perf::RecordType>(in.U32());
    const uint16_t misc = in.U16();
    const Bytes bytes = in.Take(in.U16() - perf::kRecordHeaderSize);
    ExpectInView(in.ok(), "a record runs past the end");
    view.records.push_back({.type = type, .misc = misc, .body = std::string(AsText(bytes))});
    Cursor body(bytes);
    if (type == perf::RecordType::kSample) {
      view.samples.push_back(ParseViewSample(view.events, misc, body));
      view.user_chains.push_back(view.samples.back().Frames(perf::kContextUser));
      view.kernel_chains.push_back(view.samples.back().Frames(perf::kContextKernel));
    } else if (type == perf::RecordType::kMmap || type == perf::RecordType::kMmap2) {
      view.mmaps.push_back(ParseViewMmap(type, misc, body));
    } else if (type == perf::RecordType::kAttr) {
      view.events.push_back(ParseViewAttr(body));
      view.events.back().ids = TakeViewWords(body, body.left() / 8);
    } else if (type == perf::RecordType::kFeature) {
      const auto feature = static_cast<perf::Feature>(body.U64());
      view.features[feature] = AsText(body.Rest());
    } else if (type == perf::RecordType::kTracingData) {
      view.features[perf::Feature::kTracingData] = AsText(in.Take(body.U32()));
    } else if (type == perf::RecordType::kBuildId) {
      ParseViewBuildId(misc, body, view);
    }
  }
}

// The section that the next offset and size describe.
Cursor TakeViewSection(Bytes file, Cursor& in) {
  Cursor whole(file);
  whole.Skip(in.U64());
  const Bytes bytes = whole.Take(in.U64());
  ExpectInView(in.ok() && whole.ok(), "a section runs past the end");
  return Cursor(bytes, whole.position() - bytes.size());
}

}  // namespace

std::vector<uint64_t> ViewSample::Frames(perf::ContextMarker context) const {
  std::vector<uint64_t> frames;
  uint64_t current = 0;
  for (const uint64_t entry : callchain) {
    if (perf::IsContextMarker(entry)) {
      current = entry;
    } else if (current == context) {
      frames.push_back(entry);
    }
  }
  return frames;
}

size_t ParsedView::Count(perf::RecordType type) const {
  return std::count_if(records.begin(), records.end(),
                       [&](const ViewRecord& record) { return record.type == type; });
}

std::string ParsedView::Text(perf::Feature feature) const {
  if (!features.contains(feature)) return "";
  Cursor in(AsBytes(features.at(feature)));
  return std::string(in.FixedString(in.U32()));
}

ParsedView ParseView(std::string_view bytes) {
  const Bytes file = AsBytes(bytes);
  Cursor in(file);
  ExpectInView(AsText(in.Take(8)) == perf::kPerfMagic, "magic");
  ParsedView view{.is_pipe = in.U64() == perf::kPipeHeaderSize};
  if (view.is_pipe) {
    ParseViewRecords(in, view);
    return view;
  }
  in.U64();
  for (Cursor attrs = TakeViewSection(file, in); attrs.left() > 0;) {
    view.events.push_back(ParseViewAttr(attrs));
    Cursor ids = TakeViewSection(file, attrs);
    view.events.back().ids = TakeViewWords(ids, ids.left() / 8);
  }
  const Cursor data = TakeViewSection(file, in);
  ParseViewRecords(data, view);
  in.Skip(16);
  const Words bitmap = in.TakeWords(4);
  Cursor table(file.subspan(data.offset() + data.left()));
  for (uint32_t bit = 0; bit < bitmap.size() * 64; ++bit) {
    if ((bitmap[bit / 64] >> (bit % 64) & 1) == 0) continue;
    view.features[static_cast<perf::Feature>(bit)] = AsText(TakeViewSection(file, table).Rest());
  }
  if (view.features.contains(perf::Feature::kBuildId)) {
    for (Cursor ids(AsBytes(view.features[perf::Feature::kBuildId])); ids.left() > 0;) {
      ids.U32();
      const uint16_t misc = ids.U16();
      const Cursor entry(ids.Take(ids.U16() - perf::kRecordHeaderSize));
      ExpectInView(ids.ok(), "a short build-id entry");
      ParseViewBuildId(misc, entry, view);
    }
  }
  return view;
}

}  // namespace unwindfs
