// The header, attrs, features and compression around the records of a built recording.
#include <fmt/core.h>
#include <zstd.h>

#include <memory>
#include <stdexcept>
#include <utility>

#include "convert/base/build_id.h"
#include "tests/support/files.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

std::string FramedRecord(perf::RecordType type, std::string_view body, uint16_t misc = 0) {
  const size_t size = body.size() + perf::kRecordHeaderSize;
  if (size > UINT16_MAX) throw std::runtime_error("record too large");
  return Pack().U32(static_cast<uint32_t>(type)).U16(misc).U16(size).Text(body).str();
}

std::string PackedAttr(const EventSpec& event, uint32_t size, std::string_view fill) {
  Pack out;
  out.U32(event.type).U32(size);
  out.Words({event.config, 1, event.sample_type, event.read_format, event.flags});
  out.U32(0).U32(event.bp_type);
  out.Words({event.config1, event.config2, event.branch_sample_type, event.regs_user});
  out.U32(event.stack_size).U32(0).U64(event.regs_intr).U32(0).U16(0).U16(0);
  out.U32((event.sample_type & perf::kSampleAux) != 0 ? 64 : 0).U32(0).U64(event.sig_data).U64(0);
  if (size > out.size()) out.Fill(size - out.size(), fill);
  return out.str().substr(0, size);
}

// One zstd stream that never ends its frame, as perf writes it, cut into records.
class ChunkWriter {
 public:
  explicit ChunkWriter(const ContainerSpec& container) : container_(container) {}

  std::string Compress(std::string_view records) {
    if (records.empty()) return "";
    std::string packed(ZSTD_compressBound(records.size()) + 64, '\0');
    ZSTD_inBuffer in{records.data(), records.size(), 0};
    ZSTD_outBuffer out{packed.data(), packed.size(), 0};
    if (ZSTD_compressStream2(stream_.get(), &out, &in, ZSTD_e_flush) != 0) {
      throw std::runtime_error("cannot compress");
    }
    packed.resize(out.pos);
    std::string chunks;
    for (size_t at = 0; at < packed.size(); at += container_.chunk_size) {
      const std::string chunk = packed.substr(at, container_.chunk_size);
      const size_t padding = AlignUp(chunk.size(), 8) - chunk.size();
      chunks += container_.compression == Compression::kZstd
                    ? FramedRecord(perf::RecordType::kCompressed, chunk)
                    : FramedRecord(perf::RecordType::kCompressed2,
                                   Pack().U64(chunk.size()).Text(chunk).Fill(padding).str());
    }
    return chunks;
  }

 private:
  ContainerSpec container_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> stream_{ZSTD_createCCtx(), ZSTD_freeCCtx};
};

}  // namespace

std::string BuildTracingData(const std::vector<TracepointSpec>& tracepoints,
                             const TracingTexts& texts) {
  constexpr std::string_view kHeaderPage =
      "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
      "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
      "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
      "\tfield: char data;\toffset:16;\tsize:4080;\tsigned:0;\n";
  Pack out;
  out.Text("\x17\x08\x44tracing").String("0.6", 1).U8(0).U8(8).U32(4096);
  out.String("header_page", 1).U64(kHeaderPage.size()).Text(kHeaderPage);
  out.String("header_event", 1).U64(0).U32(0).U32(tracepoints.size());
  for (const TracepointSpec& tracepoint : tracepoints) {
    const std::string format = fmt::format(
        "name: {}\nID: {}\nformat:\n"
        "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
        "\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n"
        "\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n"
        "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n{}\nprint fmt: {}\n",
        tracepoint.name, tracepoint.id, tracepoint.fields, tracepoint.print_format);
    out.String(tracepoint.system, 1).U32(1).U64(format.size()).Text(format);
  }
  out.U32(texts.kallsyms.size()).Text(texts.kallsyms);
  out.U32(texts.printk_formats.size()).Text(texts.printk_formats);
  return out.U64(texts.process_names.size()).Text(texts.process_names).str();
}

RecordingBuilder& RecordingBuilder::RawFeature(perf::Feature feature, std::string body) {
  features_[feature] = std::move(body);
  return *this;
}

RecordingBuilder& RecordingBuilder::TextFeature(perf::Feature feature, std::string_view text) {
  return RawFeature(feature, Pack().SizedString(text, fill_).str());
}

RecordingBuilder& RecordingBuilder::WithoutFeature(perf::Feature feature) {
  features_[feature] = std::nullopt;
  return *this;
}

RecordingBuilder& RecordingBuilder::Cmdline(const std::vector<std::string>& words) {
  Pack out;
  out.U32(words.size());
  for (const std::string& word : words) out.SizedString(word, fill_);
  return RawFeature(perf::Feature::kCmdline, out.str());
}

RecordingBuilder& RecordingBuilder::Clock(uint64_t wall_ns, uint64_t clock_ns) {
  return RawFeature(perf::Feature::kClockData,
                    Pack().U32(1).U32(1).U64(wall_ns).U64(clock_ns).str());
}

RecordingBuilder& RecordingBuilder::ListBuildId(std::string_view path, std::string_view hex,
                                                perf::CpuMode mode) {
  const BuildId id = BuildId::FromHex(hex).value();
  Pack out;
  out.U32(perf::kNoPid).Text(AsText(id.bytes())).Fill(BuildId::kMaxSize - id.bytes().size());
  out.U8(id.bytes().size()).Fill(3, fill_).String(path, 64, fill_);
  build_ids_.push_back(FramedRecord(perf::RecordType::kBuildId, out.str(),
                                    static_cast<uint16_t>(mode) | perf::kMiscBuildIdSize));
  return *this;
}

std::string RecordingBuilder::Data(size_t part, const ContainerSpec& container) const {
  ChunkWriter chunks(container);
  std::string data;
  std::string pending;  // perf compresses only what the kernel wrote.
  for (const Stored& record : parts_[part]) {
    if (container.compression != Compression::kNone && perf::IsKernelRecord(record.type)) {
      pending += record.bytes;
    } else {
      data += chunks.Compress(std::exchange(pending, {})) + record.bytes;
    }
  }
  return data + chunks.Compress(pending);
}

std::map<perf::Feature, std::string> RecordingBuilder::Features(
    const ContainerSpec& container) const {
  std::map<perf::Feature, std::string> features;
  Pack names;
  names.U32(events_.size()).U32(container.attr_size);
  for (size_t i = 0; i < events_.size(); ++i) {
    names.Text(PackedAttr(events_[i], container.attr_size, fill_));
    names.U32(1).SizedString(events_[i].name, fill_).U64(IdOf(i));
  }
  features[perf::Feature::kEventDesc] = names.str();
  if (container.compression != Compression::kNone) {
    features[perf::Feature::kCompressed] = Pack().U32(0).U32(1).U32(1).U32(1).U32(16 << 20).str();
  }
  if (!container.pipe) {
    // In the table of a file the entries have type 0.
    for (const std::string& entry : build_ids_)
      features[perf::Feature::kBuildId] += '\0' + entry.substr(1);
  }
  for (const auto& [feature, body] : features_) {
    if (body) {
      features[feature] = *body;
    } else {
      features.erase(feature);
    }
  }
  return features;
}

std::string RecordingBuilder::BuildFile(const ContainerSpec& container) const {
  const std::string data = Data(0, container);
  const std::map<perf::Feature, std::string> features = Features(container);
  const uint64_t entry_size = container.attr_size + 16;
  const uint64_t attrs_at = perf::kFileHeaderSize + 8 * events_.size();
  const uint64_t data_at = attrs_at + entry_size * events_.size();
  std::vector<uint64_t> bitmap(4);
  for (const auto& [feature, body] : features) {
    const auto bit = static_cast<uint32_t>(feature);
    bitmap.at(bit / 64) |= 1ULL << (bit % 64);
  }

  Pack out;
  out.Text(perf::kPerfMagic)
      .Words({perf::kFileHeaderSize, entry_size, attrs_at, data_at - attrs_at, data_at});
  out.Words({container.unfinished ? 0 : data.size(), 0, 0}).Words(bitmap);
  for (size_t i = 0; i < events_.size(); ++i) out.U64(IdOf(i));
  for (size_t i = 0; i < events_.size(); ++i) {
    out.Text(PackedAttr(events_[i], container.attr_size, fill_))
        .Words({perf::kFileHeaderSize + 8 * i, 8});
  }
  out.Text(data);
  if (container.unfinished) return out.str();

  uint64_t at = out.size() + 16 * features.size();
  for (const auto& [feature, body] : features) {
    out.Words({at, body.size()});
    at += body.size();
  }
  for (const auto& [feature, body] : features) out.Text(body);
  return out.str();
}

std::string RecordingBuilder::BuildPipe(const ContainerSpec& container) const {
  Pack out;
  out.Text(perf::kPerfMagic).U64(perf::kPipeHeaderSize);
  for (size_t i = 0; i < events_.size(); ++i) {
    const std::string attr = PackedAttr(events_[i], container.attr_size, fill_);
    out.Text(FramedRecord(perf::RecordType::kAttr, Pack().Text(attr).U64(IdOf(i)).str()));
  }
  std::map<perf::Feature, std::string> features = Features(container);
  const auto tracing = features.extract(perf::Feature::kTracingData);
  for (const auto& [feature, body] : features) {
    out.Text(FramedRecord(perf::RecordType::kFeature,
                          Pack().U64(static_cast<uint32_t>(feature)).Text(body).str()));
  }
  if (tracing) {
    const size_t size = AlignUp(tracing.mapped().size(), 8);
    out.Text(FramedRecord(perf::RecordType::kTracingData, Pack().U32(size).U32(0).str()));
    out.Text(tracing.mapped()).Fill(size - tracing.mapped().size());
  }
  for (const std::string& entry : build_ids_) out.Text(entry);
  return out.Text(Data(0, container)).str();
}

std::string RecordingBuilder::Build(const ContainerSpec& container) const {
  if (events_.empty()) return RecordingBuilder(*this).Event({}).Build(container);
  return container.pipe ? BuildPipe(container) : BuildFile(container);
}

void RecordingBuilder::WriteDirectory(const std::string& path,
                                      const ContainerSpec& container) const {
  RecordingBuilder main = *this;
  WriteFile(path + "/data",
            main.RawFeature(perf::Feature::kDirFormat, Pack().U64(1).str()).Build(container));
  for (size_t part = 1; part < parts_.size(); ++part) {
    WriteFile(fmt::format("{}/data.{}", path, part - 1), Data(part, container));
  }
}

}  // namespace unwindfs
