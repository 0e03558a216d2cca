// What makes a view a whole profile. It follows perf's last section, where no other reader looks.
// Users keep it, so every later release reads it.
//
//   perf.data | head | body, compressed with zstd, and zeros up to a multiple of 8 | footer
//
//   head:    "unwindfs trailer" | u32 version | u32 flags | u64 shape, origin, selection
//            | u64 date | u64 size of the body | u64 its compressed size
//   body:    a protocol buffer: 1 the Report, 2 the EncodedNames, 3 each WindowId of a join
//   footer:  u64 size of the perf.data | u64 XXH3 of all that precedes it
//
// A perf.data in pipe mode has no last section. There the same bytes are cut into the bodies of
// FINISHED_ROUND records, which readers skip, and the footer has a record of its own.
#pragma once

#include <cstdint>
#include <optional>

#include <string_view>
#include "convert/base/result.h"
#include "convert/profile/profile.h"

namespace unwindfs::profile {

inline constexpr std::string_view kTrailerMagic = "unwindfs trailer";
inline constexpr size_t kFooterBytes = 16;
inline constexpr uint32_t kTrailerVersion = 3;           // Versions 1 and 2 were bundles.
inline constexpr uint64_t kMaxTrailerBytes = 256 << 20;  // Of its body, compressed or not.

// Appends the profile's id, report and names to `fd`, which holds a perf.data and nothing else.
Result<> AppendTrailer(const Profile& profile, int fd);

Result<bool> IsInPipeMode(int fd);

// Where a trailer starts, if anything but zeros follows the perf.data.
Result<std::optional<uint64_t>> FindTrailer(int fd);

// Nothing unless the file, which has that size, ends as a profile in file mode does. This looks
// for a magic and parses nothing, so it may be called outside the sandbox.
std::optional<uint64_t> ChecksumInFooter(int fd, uint64_t size);

// These fill in the profile from the trailer at its `view_bytes`. The head has the id, the policy
// and the date. It is quick to read, but only ReadTrailer checks it. Errors start with "its
// trailer".
Result<> ReadTrailerHead(Profile& profile);
Result<> ReadTrailer(Profile& profile);

// XXH3 of the perf.data alone.
Result<uint64_t> ChecksumOfView(const Profile& profile);

// A report from a stranger may hold any number.
bool HasKnownEnums(const Report& report);

}  // namespace unwindfs::profile
