// What the tables of `top` have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "convert/query/query.h"

namespace unwindfs::cli {

struct TableSize {
  size_t columns = SIZE_MAX;
  size_t lines = SIZE_MAX;
};

// Broken between words, and with its newline.
std::string Sentence(std::string_view text, TableSize size);
// "1.36 s in 1359 samples of 1 profile"
std::string SummaryOf(const query::Side& side, profile::Unit unit);
double PercentOf(double part, uint64_t whole);
// All but its rows.
nlohmann::ordered_json JsonHead(const query::Outcome& outcome);

}  // namespace unwindfs::cli
