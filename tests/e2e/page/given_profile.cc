#include "tests/e2e/page/given_profile.h"

#include <absl/strings/str_split.h>

#include "convert/pipeline/kept_profile.h"
#include "convert/profile/trailer.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

constexpr uint64_t kGivenProgram = 0x5500'0000'0000;
constexpr uint64_t kGivenLibrary = 0x7f00'0000'0000;
constexpr uint64_t kGivenSlotBytes = 16;
constexpr uint64_t kGivenClockNs = 2'000'000'000;

void NameGivenFrame(const std::string& frame, uint64_t offset, profile::ModuleNames& names) {
  const std::vector<std::string> functions = absl::StrSplit(frame, '|');
  profile::AddressNames found;
  for (const std::string& function : functions) {
    const size_t at = function.find('@');
    const std::string_view name = std::string_view{function}.substr(0, at);
    profile::SourceLine source;
    if (at != std::string::npos) {
      source = {"/src/app.c", static_cast<uint32_t>(std::stoul(function.substr(at + 1)))};
    }
    if (found.symbol.name.empty()) {
      found = {.symbol = {name, offset, 1}, .source = source};
    } else {
      found.inlined.insert(found.inlined.begin(), {name, source});
    }
  }
  names.Add(offset, found);
}

}  // namespace

GivenProfile::GivenProfile(std::string_view host, uint64_t date_s) {
  constexpr uint64_t kLayout = kFramePointerLayout | perf::kSampleCgroup;
  builder_.Event({.sample_type = kLayout})
      .Event({.name = "page-faults", .config = 2, .sample_type = kLayout})
      .TextFeature(perf::Feature::kHostname, host)
      .Clock(date_s * 1'000'000'000, kGivenClockNs)
      .Cgroup(1, "/system.slice/shop.service")
      .Cgroup(2, "/system.slice/cron.service");
}

GivenProfile& GivenProfile::Add(uint64_t after_us, const GivenSample& sample) {
  const uint64_t time_ns = kGivenClockNs + after_us * 1000;
  const auto [task, is_new] = tasks_.try_emplace(sample.comm, 100 + tasks_.size());
  builder_.On(sample.event).Task(task->second);
  if (is_new) {
    builder_.At(time_ns).Comm(sample.comm);
    builder_.At(time_ns).Mmap("/gone/app", kGivenProgram, 1 << 24);
    builder_.At(time_ns).Mmap("/gone/libz.so.1", kGivenLibrary, 1 << 24);
  }
  std::vector<uint64_t> chain = {perf::kContextUser};
  for (size_t depth = sample.frames.size(); depth-- > 0;) {
    const std::string& frame = sample.frames[depth];
    const auto [slot, is_new_frame] = slots_.try_emplace(frame, frames_.size());
    if (is_new_frame) frames_.push_back(frame);
    if (depth + 1 == sample.inferred) chain.push_back(perf::kContextUser);
    chain.push_back((frame.starts_with("z_") ? kGivenLibrary : kGivenProgram) +
                    slot->second * kGivenSlotBytes + 8);
  }
  builder_.At(time_ns).Sample(
      {.ip = chain.at(1), .period = sample.weight, .callchain = chain, .cgroup = sample.cgroup});
  if (sample.is_cut) cut_.Add(samples_);
  ++samples_;
  return *this;
}

GivenProfile& GivenProfile::Lose(uint64_t samples) {
  builder_.Lost(samples);
  return *this;
}

std::string GivenProfile::File() const {
  ConvertedView view = ConvertOrDie(builder_.Build());
  view.report.cut_samples = cut_;
  const UniqueFd file = MemoryFileWith(view.bytes);
  profile::Profile made = OrDie(pipeline::ProfileOfView(file.get(), view.report));
  OrDie(profile::ReadSamples(made, profile::ProfileDetail::kLocations));
  for (const profile::Location& location : made.table.locations) {
    NameGivenFrame(frames_.at(location.offset / kGivenSlotBytes), location.offset,
                   made.names[profile::ModuleKey(made.table.modules[location.module])]);
  }
  made.has_names = true;
  made.id = OrDie(profile::IdOfView(file.get(), view.report.policy));
  OrDie(profile::AppendTrailer(made, file.get()));
  return ReadFd(file.get());
}

}  // namespace unwindfs
