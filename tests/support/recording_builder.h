// Builds perf.data bytes in code. It shares no encoder with the product, so the two check each
// other.
//
//   std::string raw = RecordingBuilder().Mmap("/gone", 0x1000, 0x2000).Sample({.ip =
//   0x1100}).Build();
//
// Records belong to the current task, event and file, and each is 1000 ns later than the last.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/perfdata/format.h"

namespace unwindfs {

inline constexpr uint32_t kTestPid = 4242;
inline constexpr uint64_t kTestSp = 0x7ffd'0000;
inline constexpr uint64_t kTestKernelBase = 0xffff'ffff'9a40'0000;

inline constexpr uint64_t kPlainLayout = perf::kSampleIp | perf::kSampleTid | perf::kSampleTime |
                                         perf::kSamplePeriod | perf::kSampleIdentifier;
inline constexpr uint64_t kFramePointerLayout = kPlainLayout | perf::kSampleCallchain;
inline constexpr uint64_t kDwarfLayout =
    kFramePointerLayout | perf::kSampleRegsUser | perf::kSampleStackUser;

// Little-endian bytes, for the bodies of records and features that have no method below.
class Pack {
 public:
  Pack& U8(uint64_t value) { return Put(value, 1); }
  Pack& U16(uint64_t value) { return Put(value, 2); }
  Pack& U32(uint64_t value) { return Put(value, 4); }
  Pack& U64(uint64_t value) { return Put(value, 8); }
  Pack& Words(const std::vector<uint64_t>& values);
  Pack& Text(std::string_view bytes);
  // The text and a NUL, then `fill` over and over (or zeros) up to a multiple of `alignment`.
  Pack& String(std::string_view text, size_t alignment = 8, std::string_view fill = {});
  // A string as features hold it: a u32 size, then the text padded to 64 bytes.
  Pack& SizedString(std::string_view text, std::string_view fill = {});
  Pack& Fill(size_t count, std::string_view fill = {});

  const std::string& str() const { return bytes_; }
  size_t size() const { return bytes_.size(); }

 private:
  Pack& Put(uint64_t value, size_t size);
  std::string bytes_;
};

enum class TestArch { kX86_64, kX86_32, kAarch64 };

struct EventSpec {
  std::string name = "cpu-clock";
  uint32_t type = perf::kTypeSoftware;
  uint64_t config = 0;
  uint64_t sample_type = kDwarfLayout;
  uint64_t read_format = 0;
  uint64_t flags = perf::kAttrSampleIdAll;  // kSampleStackUser adds kAttrExcludeCallchainUser.
  uint64_t branch_sample_type = 0;
  uint64_t regs_user = 0;  // 0: what perf asks for on this architecture.
  uint64_t regs_intr = 0;  // Likewise.
  uint32_t stack_size = 512;
  uint32_t bp_type = 0;
  uint64_t config1 = 0;
  uint64_t config2 = 0;
  uint64_t sig_data = 0;
};

// Only the fields in the event's sample_type are written.
struct SampleSpec {
  uint64_t ip = 0;
  perf::CpuMode mode = perf::CpuMode::kUser;
  uint64_t period = 1;
  uint64_t addr = 0;
  std::vector<uint64_t> callchain;  // With its context markers.
  // User registers. `pc` is `ip` unless given; `regs` sets others by their perf number.
  std::optional<uint64_t> pc;
  uint64_t sp = kTestSp;
  uint64_t fp = 0;
  uint64_t lr = 0;
  std::map<unsigned, uint64_t> regs;
  std::optional<uint64_t> abi;  // The architecture's unless given. kAbiNone for a kernel thread.
  std::vector<uint64_t> stack;  // Words from `sp` up: 4 bytes each under kAbi32.
  std::string stack_tail;       // Bytes that follow those words.
  std::string stale;            // Repeated from dyn_size to the end of the copy.
  std::vector<uint64_t> simd;   // One vector of this many words, in both register blocks.
  uint64_t intr_reg = 0;        // The value of every interrupt register.
  std::vector<uint64_t> counts = {1};  // One for each member of the group, with kSampleRead.
  std::string raw;
  std::vector<uint64_t> branches;  // From, to and flags for each.
  uint64_t branch_hw_index = 0;
  uint64_t branch_counter = 0;
  uint64_t weight = 0;
  uint64_t data_src = 0;
  uint64_t transaction = 0;
  uint64_t phys_addr = 0;
  uint64_t cgroup = 0;
  uint64_t data_page_size = 0;
  uint64_t code_page_size = 0;
  std::string aux;
};

struct MmapSpec {
  uint64_t pgoff = 0;
  bool executable = true;
  std::string build_id;  // In hex. Takes the place of the device and inode.
  uint64_t device = 0;   // As in struct stat.
  uint64_t inode = 0;
  uint64_t generation = 0;
  perf::RecordType type = perf::RecordType::kMmap2;
  perf::CpuMode mode = perf::CpuMode::kUser;  // Under kKernel the pid is -1.
};

struct TracepointSpec {
  uint64_t id = 0;
  std::string system;
  std::string name;
  // Lines that follow the 8 bytes of common fields: "\tfield:int
  // x;\toffset:8;\tsize:4;\tsigned:1;\n".
  std::string fields;
  std::string print_format = "\"\"";
};

struct TracingTexts {
  std::string kallsyms;
  std::string printk_formats;
  std::string process_names;
};

std::string BuildTracingData(const std::vector<TracepointSpec>& tracepoints,
                             const TracingTexts& texts = {});

enum class Compression { kNone, kZstd, kZstd2 };  // Records 81 and 83.

struct ContainerSpec {
  bool pipe = false;
  Compression compression = Compression::kNone;
  size_t chunk_size = 100;  // Compressed bytes in each record: inner records span them.
  uint32_t attr_size = 128;
  bool unfinished = false;  // data_size is 0 and there are no features.
};

class RecordingBuilder {
 public:
  explicit RecordingBuilder(TestArch arch = TestArch::kX86_64);

  // Events come before any record. With none, there is one default EventSpec.
  RecordingBuilder& Event(EventSpec event);
  static uint64_t IdOf(size_t event) { return 1000 + event; }

  // These choose where the following records belong.
  RecordingBuilder& On(size_t event);
  RecordingBuilder& Task(uint32_t pid, std::optional<uint32_t> tid = {});
  RecordingBuilder& Cpu(uint32_t cpu);
  RecordingBuilder& At(uint64_t time_ns);  // The time of the next record.
  RecordingBuilder& Part(size_t part);     // 0 is `data`, 1 + N is data.N. See WriteDirectory.
  // What the padding of later records, features and attrs is filled with, in place of zeros.
  RecordingBuilder& Padding(std::string fill);

  RecordingBuilder& Sample(const SampleSpec& sample);
  RecordingBuilder& Mmap(std::string_view path, uint64_t start, uint64_t length,
                         const MmapSpec& spec = {});
  RecordingBuilder& KernelMmap(uint64_t start = kTestKernelBase, uint64_t length = 0x100'0000);
  RecordingBuilder& Comm(std::string_view name, bool exec = false);
  // The current task is the parent, and stays current.
  RecordingBuilder& Fork(uint32_t pid, std::optional<uint32_t> tid = {}, uint16_t misc = 0);
  RecordingBuilder& Exit();
  RecordingBuilder& Lost(uint64_t count);
  RecordingBuilder& Switch(bool out, std::optional<uint32_t> other_pid = {});
  RecordingBuilder& Ksymbol(std::string_view name, uint64_t start, uint32_t length,
                            bool unregister = false);
  RecordingBuilder& Cgroup(uint64_t id, std::string_view path);
  RecordingBuilder& Namespaces(uint64_t device, uint64_t inode);
  RecordingBuilder& TextPoke(uint64_t address, std::string_view before, std::string_view after);
  RecordingBuilder& Deferred(uint64_t cookie, const std::vector<uint64_t>& frames);
  RecordingBuilder& Auxtrace(std::string_view trace);
  RecordingBuilder& Round();
  // Any record. The body is padded to 8 bytes, and a type below 64 gets its sample id.
  RecordingBuilder& Record(perf::RecordType type, std::string_view body, uint16_t misc = 0);

  // ARCH and EVENT_DESC are there unless removed.
  RecordingBuilder& RawFeature(perf::Feature feature, std::string body);
  RecordingBuilder& TextFeature(perf::Feature feature, std::string_view text);
  RecordingBuilder& WithoutFeature(perf::Feature feature);
  RecordingBuilder& Cmdline(const std::vector<std::string>& words);
  RecordingBuilder& Clock(uint64_t wall_ns, uint64_t clock_ns);
  RecordingBuilder& ListBuildId(std::string_view path, std::string_view hex,
                                perf::CpuMode mode = perf::CpuMode::kUser);

  std::string Build(const ContainerSpec& container = {}) const;
  // As `perf record --threads` does.
  void WriteDirectory(const std::string& path, const ContainerSpec& container = {}) const;
  // The records of the current part, as they are in an uncompressed file.
  std::string RecordBytes() const;

 private:
  struct Stored {
    perf::RecordType type;
    std::string bytes;
  };

  const EventSpec& CurrentEvent();
  std::string SampleId();
  void Add(perf::RecordType type, uint16_t misc, std::string_view body);
  std::string Data(size_t part, const ContainerSpec& container) const;
  std::map<perf::Feature, std::string> Features(const ContainerSpec& container) const;
  std::string BuildFile(const ContainerSpec& container) const;
  std::string BuildPipe(const ContainerSpec& container) const;

  TestArch arch_;
  std::vector<EventSpec> events_;
  std::vector<std::vector<Stored>> parts_{1};
  std::map<perf::Feature, std::optional<std::string>> features_;  // No value: removed.
  std::vector<std::string> build_ids_;
  std::string fill_;
  size_t event_ = 0;
  size_t part_ = 0;
  uint32_t pid_ = kTestPid;
  uint32_t tid_ = kTestPid;
  uint32_t cpu_ = 0;
  uint64_t time_ns_ = 1'000'000'000;
};

}  // namespace unwindfs
