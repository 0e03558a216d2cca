// The file in which the index keeps the sums of an hour or a day. Whoever keeps it sees to its
// checksum, and hands it only to the release that wrote it.
//
//   u64 size | the summands, as a protocol buffer | u64 size unpacked | the stacks, in zstd
#pragma once

#include <vector>

#include "convert/base/result.h"
#include "convert/profile/stack_sums.h"
#include "convert/query/summand.h"

namespace unwindfs::query {

// Raise it when the file's form changes, or what a profile's sums are.
inline constexpr uint64_t kSumFormat = 2;

// The steps of `sums` must be whole hours.
Result<> WriteSumFile(int fd, std::vector<Summand> summands, const profile::StackSums& sums);

Result<std::vector<Summand>> ReadSummands(int fd);
Result<profile::StackSums> ReadStackSums(int fd);

}  // namespace unwindfs::query
