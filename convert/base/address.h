// The kinds of address, which are easy to confuse.
#pragma once

#include <cstdint>

namespace unwindfs {

enum class RuntimeAddr : uint64_t {};  // In the profiled process or kernel.
enum class FileOffset : uint64_t {};   // From the start of a mapped file.
enum class ElfAddr : uint64_t {};      // As the ELF file states it.

constexpr uint64_t Raw(RuntimeAddr address) { return static_cast<uint64_t>(address); }
constexpr uint64_t Raw(FileOffset offset) { return static_cast<uint64_t>(offset); }
constexpr uint64_t Raw(ElfAddr address) { return static_cast<uint64_t>(address); }

}  // namespace unwindfs
