// A profile depends on nothing that its policy removes: two recordings that differ only there give
// the same bytes. That rules out leaks which a search for planted text would miss.
#include <fmt/core.h>

#include <random>

#include "convert/export/formats.h"
#include "convert/profile/trailer.h"
#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/seeded_property.h"

namespace unwindfs {
namespace {

// The seeds of a recording's three kinds of content.
struct Seeds {
  uint64_t shape = 0;     // What every view keeps.
  uint64_t identity = 0;  // What only a standard view keeps.
  uint64_t secrets = 0;   // What no view keeps.
};

class SeededValues {
 public:
  explicit SeededValues(uint64_t seed) : engine_(seed) {}

  uint64_t Word() { return engine_(); }
  uint64_t Below(uint64_t limit) { return Word() % limit; }
  // Never an address of code, nor a context marker.
  uint64_t Junk() { return Word() >> 2 | 1ULL << 61; }
  std::string Text(size_t size) {
    std::string text(size, ' ');
    for (char& c : text) c = static_cast<char>('a' + Below(26));
    return text;
  }

 private:
  std::mt19937_64 engine_;
};

class SeededRecording {
 public:
  SeededRecording(const Seeds& seeds, const std::vector<KnownBinary>& copies)
      : shape_(seeds.shape), identity_(seeds.identity), secrets_(seeds.secrets) {
    AddEvents();
    builder_.Padding(secrets_.Text(11)).At(1'000'000 + identity_.Below(1ULL << 50));
    builder_.KernelMmap(kernel_).Task(pid_, pid_ + 1 + identity_.Below(100)).Comm("app");
    copies[identity_.Below(copies.size())].MapInto(builder_, base_);
    builder_.Mmap("/" + identity_.Text(1 + identity_.Below(40)) + "/gone.so", base_ + 0x10000,
                  0x1000, {.device = identity_.Below(999), .inode = identity_.Word()});
    for (uint64_t left = 5 + shape_.Below(20); left > 0; --left) {
      shape_.Below(2) == 0 ? AddSample() : AddSideband();
    }
    AddFeatures();
  }

  std::string Build() {
    return builder_.Build({.pipe = shape_.Below(2) == 1,
                           .compression = static_cast<Compression>(shape_.Below(3)),
                           .attr_size = 144});
  }

 private:
  enum Event : size_t { kDwarf, kFramePointers, kProbe, kBreakpoint, kEvents };

  void AddEvents() {
    constexpr uint64_t kOptional = perf::kSampleAddr | perf::kSampleCpu | perf::kSampleRaw |
                                   perf::kSampleRegsIntr | perf::kSamplePhysAddr |
                                   perf::kSampleAux | perf::kSampleCgroup | perf::kSampleWeight;
    const uint64_t watched = identity_.Junk();
    builder_.Event({.sample_type = kDwarfLayout | (shape_.Word() & kOptional)});
    builder_.Event({.sample_type = kFramePointerLayout | (shape_.Word() & kOptional)});
    builder_.Event({.name = "probe_app:f",
                    .type = perf::kTypeTracepoint,
                    .config = 7,
                    .sample_type = kDwarfLayout | perf::kSampleRaw});
    builder_.Event({.name = fmt::format("mem:{:#x}:w", watched),
                    .type = perf::kTypeBreakpoint,
                    .sample_type = kPlainLayout | perf::kSampleAddr,
                    .bp_type = 2,
                    .config1 = watched,
                    .config2 = 8});
  }

  void AddSample() {
    const size_t event = shape_.Below(kEvents);
    SampleSpec sample = KnownBinary::Sample(secrets_.Junk(), base_);
    // In some, a stack word sends the unwinder astray, or the leaf is in no known code.
    if (shape_.Below(3) == 0) sample.stack[7] = secrets_.Junk();
    if (shape_.Below(5) == 0) sample.ip = base_ + 0x10008;
    if (shape_.Below(9) == 0) sample.ip = identity_.Junk();
    sample.sp = secrets_.Below(1ULL << 40) * 16 + 0x1000;
    sample.stack_tail = secrets_.Text(8 * secrets_.Below(9));
    sample.stale = secrets_.Text(13);
    sample.intr_reg = secrets_.Word();
    sample.simd = {secrets_.Word(), secrets_.Word()};
    sample.aux = secrets_.Text(secrets_.Below(40));
    sample.raw = (event == kProbe ? Pack().U32(7).U32(pid_).str() : "") + secrets_.Text(17);
    sample.addr = identity_.Junk();
    sample.phys_addr = identity_.Word();
    sample.cgroup = identity_.Word();
    sample.weight = shape_.Word();
    sample.callchain = {perf::kContextKernel, kernel_ + shape_.Below(0x10000)};
    if (event == kFramePointers) {
      sample.callchain.insert(sample.callchain.end(),
                              {perf::kContextUser, sample.ip, base_ + 0x120, secrets_.Junk()});
      sample.callchain.resize(sample.callchain.size() + secrets_.Below(4),
                              base_ + secrets_.Below(99));
    }
    builder_.On(event).Sample(sample).On(kDwarf);
  }

  void AddSideband() {
    const std::string secret = secrets_.Text(1 + secrets_.Below(50));
    switch (shape_.Below(8)) {
      case 0:
        builder_.Mmap("/" + secret, 0x1000 * (1 + secrets_.Below(1000)), 0x1000,
                      {.executable = false, .inode = secrets_.Word()});
        break;
      case 1:
        builder_.TextPoke(kernel_, secret, secret).Auxtrace(secret);
        break;
      case 2:
        builder_.Record(perf::RecordType{200}, secret)
            .Record(perf::RecordType::kBpfMetadata, secret);
        break;
      case 3:
        builder_.Cgroup(identity_.Word(), "/" + identity_.Text(9)).Namespaces(4, identity_.Word());
        break;
      case 4:
        builder_.Switch(true, pid_ + 200);
        break;
      case 5:
        builder_.Fork(pid_ + 300).Comm("renamed").Lost(3);
        break;
      case 6:
        builder_.Ksymbol("bpf_prog_f", next_symbol_ += 64 * (1 + identity_.Below(99)), 64);
        break;
      default:
        builder_.Round();
    }
  }

  void AddFeatures() {
    builder_.Cmdline(
        {"/" + secrets_.Text(9) + "/perf", "record", secrets_.Text(secrets_.Below(99))});
    builder_.RawFeature(perf::Feature{40}, secrets_.Text(16))
        .RawFeature(perf::Feature::kBpfBtf, secrets_.Text(16));
    builder_.TextFeature(perf::Feature::kHostname, identity_.Text(1 + identity_.Below(99)));
    builder_.Clock(identity_.Below(1ULL << 60), identity_.Below(1ULL << 50));
    const TracepointSpec probe{
        .id = 7,
        .system = "probe_app",
        .name = "f",
        .fields = "\tfield:char text[17];\toffset:8;\tsize:17;\tsigned:0;\n"};
    const std::string table = identity_.Text(identity_.Below(99));
    builder_.RawFeature(perf::Feature::kTracingData,
                        BuildTracingData({probe}, {table, table, table}));
  }

  SeededValues shape_;
  SeededValues identity_;
  SeededValues secrets_;
  uint32_t pid_ = 1000 + identity_.Below(4'000'000);
  uint64_t base_ = 0x7000'0000'0000 + identity_.Below(1ULL << 28) * 0x1000;
  uint64_t kernel_ = 0xffff'ffff'8100'0000 + identity_.Below(256) * 0x20'0000;
  uint64_t next_symbol_ = kernel_ + 0x2000'0000;
  RecordingBuilder builder_;
};

// The report is meant to say how large the recording was, and how much was removed.
std::string WithoutSizes(const std::string& raw, const pipeline::ConvertOptions& options,
                         std::string_view format) {
  const std::string file = ProfileOf(raw, options);
  profile::Profile opened = OrDie(OpenProfile(file));
  opened.report.recording_bytes = 0;
  for (auto& [what, count] : opened.report.removed) count = 0;
  const UniqueFd again = MemoryFileWith(file.substr(0, opened.view_bytes));
  OrDie(profile::AppendTrailer(opened, again.get()));
  return ExportOf(ReadFd(again.get()), format);
}

class Indifference : public testing::Test {
 protected:
  void ExpectSameView(const Seeds& first, const Seeds& second, sanitize::Policy policy) const {
    const pipeline::ConvertOptions options{
        .view = {.policy = policy,
                 .callchains = static_cast<sanitize::CallchainFilter>(PickBelow(3))}};
    const std::string_view format = PickBelow(2) == 0 ? exports::kView : exports::kPipeView;
    const std::string one = SeededRecording(first, copies_).Build();
    const std::string other = SeededRecording(second, copies_).Build();
    RC_PRE(one != other);
    const std::string view = WithoutSizes(one, options, format);
    const std::string other_view = WithoutSizes(other, options, format);
    const auto same = std::mismatch(view.begin(), view.end(), other_view.begin(), other_view.end());
    RC_LOG() << "the views differ at " << same.first - view.begin() << " of " << view.size();
    RC_ASSERT(same.first == view.end() && same.second == other_view.end());
  }

  TempDir dir_;
  std::vector<KnownBinary> copies_ = {KnownBinary(dir_ / "a/libknown.so"),
                                      KnownBinary(dir_ / "somewhere/else/libknown.so")};
};

TEST_F(Indifference, AStandardViewDoesNotChangeWithTheSecrets) {
  CheckSeededProperty(150, [&] {
    const Seeds seeds{PickWord(), PickWord(), PickWord()};
    ExpectSameView(seeds, {seeds.shape, seeds.identity, PickWord()}, sanitize::Policy::kStandard);
  });
}

TEST_F(Indifference, AnAnonymousViewDoesNotChangeWithTheMachineEither) {
  CheckSeededProperty(150, [&] {
    const Seeds seeds{PickWord(), PickWord(), PickWord()};
    ExpectSameView(seeds, {seeds.shape, PickWord(), PickWord()}, sanitize::Policy::kAnonymous);
  });
}

}  // namespace
}  // namespace unwindfs
