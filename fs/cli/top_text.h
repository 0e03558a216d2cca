// What `top` prints.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "convert/query/query.h"

namespace unwindfs::cli {

struct TableSize {
  size_t columns = SIZE_MAX;
  size_t lines = SIZE_MAX;
};

// Rows come heaviest first, or with a base by how much they changed.
std::string TopTable(const query::Query& query, query::Outcome outcome, TableSize size);
std::string TopJson(const query::Query& query, query::Outcome outcome);

}  // namespace unwindfs::cli
