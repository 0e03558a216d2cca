// The index stores this with each recording's callchains, and unwinds a recording again when its
// chains are from an earlier version and all their binaries are there.
#pragma once

namespace unwindfs::unwind {

// Raise it when a release can extend or correct chains that the last one made.
inline constexpr int kUnwinderVersion = 3;

}  // namespace unwindfs::unwind
