#include "convert/binary/provenance.h"

#include <algorithm>
#include <string_view>

#include "convert/binary/record_clock.h"

namespace unwindfs::binary {
namespace {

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
      start_ns_(RecordClock(facts, host).start_ns()),
      end_ns_(RecordClock(facts, host).end_ns()),
      mapped_by_ns_(start_ns_) {
  if (file.first_time_ns == 0) return;  // perf found the mapping in /proc as it started.
  const RecordClock clock(facts, host);
  mapped_by_ns_ = clock.Latest(file.first_time_ns);
  is_exact_ = clock.is_exact();
  fits_host_clock_ = !is_exact_ && clock.FitsHostClock(file.first_time_ns);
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

bool Provenance::IsAsWritten(const FileStamp& stamp) const {
  // An mtime from before its birth has been set back, and proves nothing.
  return IsSameInode(stamp) && stamp.born_ns && *stamp.born_ns <= stamp.modified_ns &&
         stamp.modified_ns <= std::min(start_ns_, mapped_by_ns_);
}

bool Provenance::IsUnchangedButMoved(const FileStamp& stamp) const {
  return IsSameInode(stamp) && stamp.modified_ns <= mapped_by_ns_ &&
         stamp.born_ns.value_or(INT64_MIN) <= mapped_by_ns_;
}

bool Provenance::IsUnchangedButLinked(const FileStamp& stamp, int64_t directory_born_ns) const {
  constexpr int64_t kLinkDelayNs = 1'000'000'000;
  return IsAsWritten(stamp) && stamp.changed_ns >= directory_born_ns &&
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
