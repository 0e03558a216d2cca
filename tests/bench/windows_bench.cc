// Writes a history of distinct five-minute windows, as `record --every` would, for the section top.
//
//   windows_bench POOL DIRECTORY FIRST_SECOND WINDOWS SAMPLES
//
// Each sample is drawn from the profile POOL. One in three then leaves its stack at a random frame
// for another that has that frame, so new stacks never stop coming. Processes other than python3
// have new pids every 20 seconds.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include <cstdio>
#include <exception>
#include "convert/perfdata/record_frame.h"
#include "convert/perfdata/sideband.h"
#include "convert/perfdata/view_writer.h"
#include "convert/profile/trailer.h"
#include "convert/profile/view_reader.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"

namespace unwindfs {
namespace {

using profile::LocationId;

constexpr uint64_t kSecondNs = 1'000'000'000;
constexpr uint64_t kWindowNs = 300 * kSecondNs;

struct Pool {
  explicit Pool(const std::string& path) : profile(OrDie(OpenProfile(ReadFile(path)))) {
    OrDie(profile::ReadSamples(profile, profile::ProfileDetail::kSamples));
    profile.report.cut_samples = {};
    profile.report.sample_stops = {};
    for (const profile::Module& module : profile.table.modules) {
      keys.push_back(profile::ModuleKey(module));
    }
    for (const profile::StackTotals& stack : profile.stacks) {
      for (uint32_t at = 0; at < stack.depth; ++at) {
        inner_parts[{profile.threads[stack.thread].comm, profile.FramesOf(stack)[at]}].push_back(
            profile.FramesOf(stack).first(at));
      }
    }
    OrDie(profile::ReadViewRecords(
        profile.view.get(), [this](const perf::Record& record) -> Result<> {
          if (record.type == perf::RecordType::kMmap || record.type == perf::RecordType::kMmap2) {
            if (perf::CpuModeOf(record.misc) == perf::CpuMode::kKernel)
              kernel_records.Append(record.bytes());
          }
          return {};
        }));
  }

  profile::Profile profile;
  std::vector<std::string> keys;  // By module.
  // What has been seen below each frame, by the thread's name.
  absl::flat_hash_map<std::pair<absl::string_view, LocationId>,
                      std::vector<std::span<const LocationId>>>
      inner_parts;
  ByteWriter kernel_records;
};

class WindowWriter {
 public:
  WindowWriter(const Pool& pool, uint64_t from_ns, int fd)
      : pool_(pool),
        table_(pool.profile.table),
        attr_(pool.profile.metadata.events[0].attr),
        from_ns_(from_ns),
        fd_(fd),
        random_(from_ns),
        writer_(fd, perf::OutputMode::kCompressedFile, Header()) {}

  void Write(uint64_t samples) {
    OrDie(writer_.Begin());
    writer_.records().Append(pool_.kernel_records.bytes());
    for (uint64_t sample = 0; sample < samples; ++sample) {
      WriteSample(from_ns_ + sample * (kWindowNs / samples) + random_() % (kWindowNs / samples));
      OrDie(writer_.Commit());
    }
    OrDie(writer_.Finish());
    profile::Profile window{
        .id = {random_(), random_() | 1}, .report = pool_.profile.report, .has_names = true};
    window.report.samples = samples;
    window.report.window_from_ns = from_ns_;
    window.report.modified_ns = window.report.window_to_ns = from_ns_ + kWindowNs;
    for (const auto& [module, offsets] : offsets_) {
      profile::ModuleNames& names = window.names[pool_.keys[module]];
      const profile::ModuleNames& known = pool_.profile.names.at(pool_.keys[module]);
      for (const uint64_t offset : offsets) names.CopyAddress(known, offset);
    }
    OrDie(profile::AppendTrailer(window, fd_));
  }

 private:
  // Its samples' clock is the time of day.
  perf::Metadata Header() const {
    perf::Metadata header = pool_.profile.metadata;
    header.clock = {.wall_ns = from_ns_, .clock_ns = from_ns_};
    return header;
  }

  std::vector<LocationId> DrawFrames(const profile::StackTotals& stack) {
    const std::span<const LocationId> own = pool_.profile.FramesOf(stack);
    if (own.empty() || random_() % 3 != 0) return {own.begin(), own.end()};
    const std::span<const LocationId> outer = own.subspan(random_() % own.size());
    const auto& parts = pool_.inner_parts.at({pool_.profile.threads[stack.thread].comm, outer[0]});
    const std::span<const LocationId> inner = parts[random_() % parts.size()];
    std::vector<LocationId> frames(inner.begin(), inner.end());
    frames.insert(frames.end(), outer.begin(), outer.end());
    return frames;
  }

  void Describe(const profile::Thread& thread, const perf::Sample& sample) {
    ByteWriter& out = writer_.records();
    if (!pids_.insert(sample.pid).second) return;
    perf::WriteRecord(
        perf::Comm{.pid = sample.pid, .tid = sample.tid, .name = thread.comm, .id = sample}, attr_,
        out);
    if (!cgroups_.insert(sample.cgroup).second) return;
    const size_t start = perf::BeginRecord(perf::RecordType::kCgroup, 0, out);
    out.U64(sample.cgroup);
    perf::WriteName(fmt::format("/system.slice/{}.service", thread.comm), out);
    perf::WriteSampleId(sample, attr_, out);
    perf::EndRecord(start, out);
  }

  void Map(uint32_t index, const perf::Sample& sample) {
    const profile::Module& module = table_.modules[index];
    if (module.in_kernel || module.is_unknown() || !mapped_.insert({sample.pid, index}).second)
      return;
    const auto misc =
        static_cast<uint16_t>(static_cast<uint16_t>(perf::CpuMode::kUser) |
                              (module.identity.build_id.empty() ? 0 : perf::kMiscMmapBuildId));
    perf::WriteRecord(perf::Mmap{.misc = misc,
                                 .pid = sample.pid,
                                 .tid = sample.tid,
                                 .start = module.start,
                                 .length = module.end - module.start,
                                 .pgoff = module.start_offset,
                                 .build_id = module.identity.build_id,
                                 .prot = PROT_READ | PROT_EXEC,
                                 .path = module.identity.path,
                                 .id = sample},
                      attr_, writer_.records());
  }

  void WriteSample(uint64_t time_ns) {
    const profile::Profile& profile = pool_.profile;
    const profile::StackTotals& stack =
        profile.stacks[profile.samples[random_() % profile.samples.size()].stack];
    const profile::Thread& thread = profile.threads[stack.thread];
    perf::Sample sample;
    const uint64_t generation = thread.comm == "python3" ? 0 : time_ns / (20 * kSecondNs);
    sample.pid = sample.tid = 1 + (thread.pid + generation * 7919) % 4'000'000;
    sample.time_ns = time_ns;
    sample.id = profile.metadata.events[0].ids[0];
    sample.period = kSecondNs / 19;
    sample.cgroup = std::hash<std::string>()(thread.comm);
    Describe(thread, sample);

    std::vector<uint64_t> chain;
    uint64_t context = 0;
    const profile::Module* last_module = nullptr;
    for (const LocationId id : DrawFrames(stack)) {
      const profile::Location& location = table_.locations[id];
      const profile::Module& module = table_.modules[location.module];
      const uint64_t marker = module.in_kernel ? perf::kContextKernel : perf::kContextUser;
      if (std::exchange(context, marker) != marker) chain.push_back(marker);
      chain.push_back(module.AddressOf(location.offset));
      if (!is_seen_[id]) offsets_[location.module].push_back(location.offset);
      is_seen_[id] = true;
      if (std::exchange(last_module, &module) != &module) Map(location.module, sample);
    }
    const bool is_in_kernel = !chain.empty() && chain[0] == perf::kContextKernel;
    sample.ip = chain.empty() ? 0 : chain[1];
    sample.callchain = Words(BytesOf<uint64_t>(chain));
    const auto mode =
        static_cast<uint16_t>(is_in_kernel ? perf::CpuMode::kKernel : perf::CpuMode::kUser);
    const size_t start = perf::BeginRecord(perf::RecordType::kSample, mode, writer_.records());
    perf::WriteSampleBody(sample, attr_, writer_.records());
    perf::EndRecord(start, writer_.records());
    writer_.NoteSampleTime(time_ns);
  }

  const Pool& pool_;
  const profile::LocationTable& table_;
  const perf::Attr& attr_;
  const uint64_t from_ns_;
  const int fd_;
  std::mt19937_64 random_;
  perf::ViewWriter writer_;
  absl::flat_hash_set<uint32_t> pids_;
  absl::flat_hash_set<uint64_t> cgroups_;
  absl::flat_hash_set<std::pair<uint32_t, uint32_t>> mapped_;
  std::vector<bool> is_seen_ = std::vector<bool>(table_.locations.size());
  absl::flat_hash_map<uint32_t, std::vector<uint64_t>> offsets_;  // Those seen, by module.
};

}  // namespace
}  // namespace unwindfs

int main(int argc, char** argv) try {
  using namespace unwindfs;
  if (argc != 6) return 2;
  const Pool pool(argv[1]);
  const unsigned count = std::thread::hardware_concurrency();
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned first = 0; first < count; ++first) {
    threads.emplace_back([&, first] {
      for (uint64_t window = first; window < std::stoull(argv[4]); window += count) {
        const uint64_t from_ns = std::stoull(argv[3]) * kSecondNs + window * kWindowNs;
        const std::filesystem::path path =
            fmt::format("{}/{:%Y-%m-%d/%H%M%S}.data", argv[2],
                        fmt::gmtime(static_cast<std::time_t>(from_ns / kSecondNs)));
        std::filesystem::create_directories(path.parent_path());
        const UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
        WindowWriter(pool, from_ns, file.get()).Write(std::stoull(argv[5]));
        const timespec end{.tv_sec = static_cast<time_t>((from_ns + kWindowNs) / kSecondNs)};
        futimens(file.get(), std::array{end, end}.data());
      }
    });
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "windows_bench: %s\n", error.what());
  return 1;
}
