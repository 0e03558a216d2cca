// The text of hot lines, from this machine's files.
#pragma once

#include <cstdint>

#include "convert/profile/top_table.h"

namespace unwindfs::query {

// For a table by line, whose profiles began at `start_ns`, and those of its base at
// `base_start_ns`. A file that is newer than those may have other lines by now, and is left out.
void AddSourceLines(profile::TopTable& table, int64_t start_ns, int64_t base_start_ns);

}  // namespace unwindfs::query
