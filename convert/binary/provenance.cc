#include "convert/binary/provenance.h"

#include <algorithm>
#include <string_view>

namespace unwindfs::binary {
namespace {

int64_t SaturatingSum(int64_t left, int64_t right) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(left, right, &sum)) return sum;
  return right > 0 ? INT64_MAX : INT64_MIN;
}

int64_t AsSignedTime(uint64_t time_ns) { return std::min<uint64_t>(time_ns, INT64_MAX); }

bool IsPackagePath(std::string_view path) {
  if (path.starts_with("/usr/local/") || path.starts_with("/usr/src/")) return false;
  return path.starts_with("/usr/") || path.starts_with("/lib/") || path.starts_with("/lib64/") ||
         path.starts_with("/bin/") || path.starts_with("/sbin/");
}

}  // namespace

Provenance::Provenance(const process::MappedFile& file, const RecordingFacts& facts,
                       const Host& host)
    : identity_(file.identity),
      facts_(facts),
      host_(host),
      // A copy that kept its mtime was created after it was last modified.
      start_ns_(std::min(facts.created_ns.value_or(INT64_MAX), facts.modified_ns)),
      end_ns_(facts.is_pipe ? INT64_MAX : facts.modified_ns),
      mapped_by_ns_(end_ns_) {
  const int64_t time_ns = AsSignedTime(file.first_time_ns);
  if (time_ns == 0) {  // perf found the mapping in /proc as it started.
    mapped_by_ns_ = start_ns_;
    return;
  }
  if (facts.wall_offset_ns) {
    mapped_by_ns_ = SaturatingSum(time_ns, *facts.wall_offset_ns);
    is_exact_ = true;
    return;
  }
  if (const int64_t last_ns = AsSignedTime(facts.last_sample_time_ns); last_ns > time_ns) {
    mapped_by_ns_ = SaturatingSum(end_ns_, time_ns - last_ns);
  }
  const int64_t drift_ns = 2'000'000'000 + time_ns / 1000;
  const int64_t by_host_clock_ns = SaturatingSum(time_ns, host.wall_offset_ns);
  const int64_t latest_ns = SaturatingSum(by_host_clock_ns, drift_ns);
  fits_host_clock_ =
      latest_ns >= start_ns_ && SaturatingSum(by_host_clock_ns, -drift_ns) <= facts.modified_ns;
  // This bound holds even when the recording has been copied or piped, and has lost its own times.
  if (facts.hostname == host.hostname && facts.os_release == host.os_release) {
    mapped_by_ns_ = std::min(mapped_by_ns_, latest_ns);
  }
}

bool Provenance::MayBeSameHost() const {
  return facts_.hostname.empty() || facts_.hostname == host_.hostname;
}

// perf writes 0 for a mapping that it read from /proc, and 1 for one that it made up.
bool Provenance::CanCompareGenerations(const FileStamp& stamp) const {
  return identity_.generation > 1 && stamp.generation.has_value();
}

// Device numbers are left out: they change at boot, and on btrfs and overlayfs a mapping's differ
// from those that stat gives.
bool Provenance::IsSameInode(const FileStamp& stamp) const {
  if (identity_.inode == 0 || identity_.inode != stamp.inode) return false;
  if (!CanCompareGenerations(stamp)) return MayBeSameHost();
  return stamp.generation == static_cast<uint32_t>(identity_.generation);
}

// Each `perf record` that hard-links a library into a build-id cache moves its ctime. A package
// manager never rewrites a file in place, so for its files the other times are proof enough.
bool Provenance::IsUntouchedPackageFile(const FileStamp& stamp) const {
  const int64_t limit_ns = std::min(start_ns_, mapped_by_ns_);
  const bool is_original =
      stamp.born_ns ? *stamp.born_ns <= limit_ns : CanCompareGenerations(stamp);
  return stamp.owner == 0 && IsPackagePath(identity_.path) && is_original &&
         stamp.modified_ns <= limit_ns;
}

bool Provenance::IsUnchanged(const FileStamp& stamp) const {
  if (!IsSameInode(stamp)) return false;
  if (IsUntouchedPackageFile(stamp)) return true;
  if (stamp.changed_ns > mapped_by_ns_) return false;
  if (is_exact_ || stamp.changed_ns <= start_ns_) return true;
  // It changed during the recording, as a program does that is built and then run.
  return CanCompareGenerations(stamp) && stamp.born_ns >= start_ns_;
}

bool Provenance::IsUnchangedButLinked(const FileStamp& stamp, int64_t directory_born_ns) const {
  constexpr int64_t kLinkDelayNs = 1'000'000'000;
  // An mtime from before its birth has been set back, and proves nothing.
  const bool is_as_written = stamp.born_ns && *stamp.born_ns <= stamp.modified_ns &&
                             stamp.modified_ns <= std::min(start_ns_, mapped_by_ns_);
  return IsSameInode(stamp) && is_as_written && stamp.changed_ns >= directory_born_ns &&
         stamp.changed_ns <= SaturatingSum(directory_born_ns, kLinkDelayNs);
}

bool Provenance::IsReplacement(const FileStamp& stamp) const {
  if (identity_.inode == 0 || !MayBeSameHost()) return false;
  if (IsSameInode(stamp)) {
    // The ctime says nothing here, since perf itself links the file into its cache.
    if (stamp.modified_ns <= start_ns_ || stamp.modified_ns > end_ns_) return false;
    return stamp.modified_ns > mapped_by_ns_ || (!is_exact_ && stamp.born_ns < start_ns_);
  }
  const bool same_device = stamp.major == identity_.major && stamp.minor == identity_.minor;
  if (!same_device) return IsDuringRecording(stamp.born_ns.value_or(stamp.changed_ns));
  return stamp.changed_ns > start_ns_ && stamp.born_ns.value_or(stamp.changed_ns) <= end_ns_;
}

bool Provenance::IsSameBoot() const {
  // A recording that perf did not finish names no host. Another machine's uptime would not fit.
  if (facts_.os_release.empty() && facts_.hostname.empty() && facts_.arch.empty()) {
    return fits_host_clock_ && host_.booted_ns <= start_ns_;
  }
  return facts_.os_release == host_.os_release && facts_.hostname == host_.hostname &&
         (facts_.arch.empty() || facts_.arch == host_.arch) && host_.booted_ns <= start_ns_;
}

}  // namespace unwindfs::binary
