// pprof's profile.proto, gzipped. Ids count from 1, and strings are indexes into the string table.
#include <zlib.h>

#include <algorithm>
#include <protozero/pbf_builder.hpp>
#include <set>

#include "convert/base/file_io.h"
#include "convert/export/export.h"
#include "convert/profile/frame_labels.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::exports {
namespace {

namespace proto {

using Tag = protozero::pbf_tag_type;
enum class Profile : Tag {
  kSampleType = 1,
  kSample,
  kMapping,
  kLocation,
  kFunction,
  kStringTable,
  kTimeNanos = 9,
  kDurationNanos,
  kPeriodType,
  kPeriod,
  kComment,
  kDefaultSampleType,
};
enum class ValueType : Tag { kType = 1, kUnit };
enum class Sample : Tag { kLocationId = 1, kValue, kLabel };
enum class Label : Tag { kKey = 1, kStr, kNum };
enum class Mapping : Tag {
  kId = 1,
  kMemoryStart,
  kMemoryLimit,
  kFileOffset,
  kFilename,
  kBuildId,
  kHasFunctions,
  kHasFilenames,
  kHasLineNumbers,
  kHasInlineFrames,
};
enum class Location : Tag { kId = 1, kMappingId, kAddress, kLine };
enum class Line : Tag { kFunctionId = 1, kLine };
enum class Function : Tag { kId = 1, kName, kSystemName, kFilename };

template <typename Message>
using Builder = protozero::pbf_builder<Message>;

}  // namespace proto

class PprofEncoder {
 public:
  explicit PprofEncoder(const profile::Profile& profile)
      : profile_(profile), labels_(profile::LabelFrames(profile, profile::LabelDetail::kSources)) {}

  std::string Encode() && {
    AddSampleTypes();
    AddTimes();
    for (const profile::StackTotals& stack : profile_.stacks) AddSample(stack);
    AddMappings();
    for (size_t id = 0; id < labels_.frames.size(); ++id) AddLocation(id);
    for (uint32_t id = 0; id < labels_.strings.size(); ++id) {
      out_.add_string(proto::Profile::kStringTable, labels_.strings[id]);
    }
    return std::move(bytes_);
  }

 private:
  uint32_t Text(std::string_view text) { return labels_.strings.Intern(text); }

  void AddValueType(proto::Profile field, std::string_view name, const perf::Attr& attr) {
    proto::Builder<proto::ValueType> type(out_, field);
    type.add_int64(proto::ValueType::kType, Text(name));
    type.add_int64(proto::ValueType::kUnit,
                   Text(profile::CountsTime(attr) ? "nanoseconds" : "count"));
  }

  void AddSampleTypes() {
    const size_t shown = profile::ChooseEvent(profile_, "").value_or(0);
    std::set<std::string> used;
    for (size_t index = 0; index < profile_.events.size(); ++index) {
      const perf::Event& event = profile_.metadata.events[index];
      const uint64_t samples = profile_.events[index].samples;
      std::string name = profile::EventName(event);
      column_of_.push_back(columns_);
      // perf adds this event to carry the records of processes and mappings.
      if (samples == 0 && index != shown && name.starts_with("dummy")) continue;
      ++columns_;
      if (!used.insert(name).second) name += fmt::format("#{}", index + 1);
      AddValueType(proto::Profile::kSampleType, name, event.attr);
      out_.add_int64(proto::Profile::kComment, Text(fmt::format("{}: {} samples", name, samples)));
      if (index != shown) continue;
      out_.add_int64(proto::Profile::kDefaultSampleType, Text(name));
      AddValueType(proto::Profile::kPeriodType, name, event.attr);
      out_.add_uint64(proto::Profile::kPeriod,
                      profile_.events[index].weight / std::max<uint64_t>(samples, 1));
    }
  }

  void AddTimes() {
    if (const std::optional<perf::ClockData>& clock = profile_.metadata.clock;
        clock && profile_.first_time_ns != 0) {
      out_.add_uint64(proto::Profile::kTimeNanos,
                      clock->wall_ns + profile_.first_time_ns - clock->clock_ns);
    }
    out_.add_uint64(proto::Profile::kDurationNanos, profile_.last_time_ns - profile_.first_time_ns);
  }

  void AddSample(const profile::StackTotals& stack) {
    proto::Builder<proto::Sample> sample(out_, proto::Profile::kSample);
    numbers_.clear();
    for (const profile::LocationId frame : profile_.FramesOf(stack))
      numbers_.push_back(uint64_t{frame} + 1);
    sample.add_packed_uint64(proto::Sample::kLocationId, numbers_.begin(), numbers_.end());
    numbers_.assign(columns_, 0);
    numbers_[column_of_[stack.event]] = stack.weight;
    sample.add_packed_uint64(proto::Sample::kValue, numbers_.begin(), numbers_.end());

    const auto add_label = [&](std::string_view key, proto::Label field, int64_t value) {
      proto::Builder<proto::Label> label(sample, proto::Sample::kLabel);
      label.add_int64(proto::Label::kKey, Text(key));
      label.add_int64(field, value);
    };
    const profile::Thread& thread = profile_.threads[stack.thread];
    add_label("comm", proto::Label::kStr, Text(thread.comm));
    add_label("pid", proto::Label::kNum, static_cast<int32_t>(thread.pid));
    add_label("tid", proto::Label::kNum, static_cast<int32_t>(thread.tid));
  }

  // pprof takes the first mapping for the main program, so the heaviest program goes first.
  std::vector<uint32_t> MappingOrder() const {
    const std::vector<profile::Module>& modules = profile_.table.modules;
    std::vector<uint64_t> roots(modules.size());
    for (const profile::StackTotals& stack : profile_.stacks) {
      if (stack.depth == 0) continue;
      const uint32_t root = profile_.table.locations[profile_.FramesOf(stack).back()].module;
      if (modules[root].kind == process::FileKind::kFile) roots[root] += stack.samples;
    }
    std::vector<uint32_t> order;
    for (uint32_t index = 0; index < modules.size(); ++index) {
      if (!modules[index].is_unknown()) order.push_back(index);
    }
    const auto rank = [&](uint32_t index) {
      return std::pair(modules[index].kind == process::FileKind::kFile &&
                           modules[index].identity.path.find(".so") == std::string::npos,
                       roots[index]);
    };
    std::stable_sort(order.begin(), order.end(),
                     [&](uint32_t a, uint32_t b) { return rank(a) > rank(b); });
    return order;
  }

  void AddMappings() {
    std::vector<bool> has_lines(profile_.table.modules.size());
    for (const profile::Location& location : profile_.table.locations) {
      if (location.names && location.names->source.line != 0) has_lines[location.module] = true;
    }
    for (const uint32_t index : MappingOrder()) {
      const profile::Module& module = profile_.table.modules[index];
      proto::Builder<proto::Mapping> mapping(out_, proto::Profile::kMapping);
      mapping.add_uint64(proto::Mapping::kId, index + 1);
      mapping.add_uint64(proto::Mapping::kMemoryStart, module.start);
      mapping.add_uint64(proto::Mapping::kMemoryLimit, module.end);
      if (module.kind != process::FileKind::kAnonymous) {
        mapping.add_uint64(proto::Mapping::kFileOffset, module.start_offset);
      }
      mapping.add_int64(proto::Mapping::kFilename,
                        Text(profile::ModuleLabel(module, profile_.policy)));
      mapping.add_int64(proto::Mapping::kBuildId, Text(module.identity.build_id.Hex()));
      // Or pprof would name the frames again, from whatever is at that path on the reader's side.
      mapping.add_bool(proto::Mapping::kHasFunctions, true);
      mapping.add_bool(proto::Mapping::kHasFilenames, has_lines[index]);
      mapping.add_bool(proto::Mapping::kHasLineNumbers, has_lines[index]);
      mapping.add_bool(proto::Mapping::kHasInlineFrames, has_lines[index]);
    }
  }

  uint64_t FunctionId(const profile::FrameLabel& label) {
    const auto [entry, is_new] =
        functions_.try_emplace({label.function, label.symbol, label.file}, functions_.size() + 1);
    if (is_new) {
      proto::Builder<proto::Function> function(out_, proto::Profile::kFunction);
      function.add_uint64(proto::Function::kId, entry->second);
      function.add_int64(proto::Function::kName, label.function);
      // Where the two are equal, pprof cuts whatever is in brackets out of the name.
      if (label.symbol != label.function)
        function.add_int64(proto::Function::kSystemName, label.symbol);
      function.add_int64(proto::Function::kFilename, label.file);
    }
    return entry->second;
  }

  void AddLocation(size_t id) {
    const std::vector<profile::FrameLabel>& frames = labels_.frames[id];
    numbers_.clear();
    for (const profile::FrameLabel& label : frames) numbers_.push_back(FunctionId(label));

    const profile::Location& place = profile_.table.locations[id];
    const profile::Module& module = profile_.table.modules[place.module];
    proto::Builder<proto::Location> location(out_, proto::Profile::kLocation);
    location.add_uint64(proto::Location::kId, id + 1);
    if (!module.is_unknown()) location.add_uint64(proto::Location::kMappingId, place.module + 1);
    location.add_uint64(proto::Location::kAddress, module.AddressOf(place.offset));
    for (size_t index = 0; index < frames.size(); ++index) {
      proto::Builder<proto::Line> line(location, proto::Location::kLine);
      line.add_uint64(proto::Line::kFunctionId, numbers_[index]);
      line.add_int64(proto::Line::kLine, frames[index].line);
    }
  }

  const profile::Profile& profile_;
  profile::FrameLabels labels_;
  std::string bytes_;
  proto::Builder<proto::Profile> out_{bytes_};
  std::vector<size_t> column_of_;  // By event.
  size_t columns_ = 0;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint32_t>, uint64_t> functions_;
  std::vector<uint64_t> numbers_;
};

Result<> WriteGzipped(Bytes bytes, int fd) {
  constexpr int kGzipWindowBits = 16 + MAX_WBITS;
  z_stream stream{};
  if (deflateInit2(&stream, 3, Z_DEFLATED, kGzipWindowBits, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    return MakeFailure(ErrorKind::kSystem, ENOMEM, "cannot start zlib", {});
  }
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> closer(&stream, &deflateEnd);
  Blob block(256 << 10);
  for (int status = Z_OK; status != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      stream.next_in = const_cast<uint8_t*>(bytes.data());
      stream.avail_in = std::min<size_t>(bytes.size(), 1 << 30);
      bytes = bytes.subspan(stream.avail_in);
    }
    stream.next_out = block.data();
    stream.avail_out = block.size();
    status = deflate(&stream, bytes.empty() ? Z_FINISH : Z_NO_FLUSH);
    CHECK(status != Z_STREAM_ERROR);
    TRY(WriteAll(fd, Bytes(block).first(block.size() - stream.avail_out)));
  }
  return {};
}

}  // namespace

Result<> WritePprof(const ExportInput& input, int fd) {
  return WriteGzipped(AsBytes(PprofEncoder(input.profile).Encode()), fd);
}

}  // namespace unwindfs::exports
