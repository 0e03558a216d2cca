// The answer to a question that is about one profile, which any format can hold.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "convert/profile/window_joiner.h"
#include "convert/query/query.h"

namespace unwindfs::query {

struct ViewPart {
  std::optional<profile::WindowPlace> place;
  uint32_t input = 0;
};

// Several parts must all be windows, and are joined. Sets the outcome's failure or its samples.
// Writes nothing if a selection has none.
Result<> WriteOne(const Query& query, const QueryFiles& files, std::vector<ViewPart> parts,
                  Outcome& outcome);

}  // namespace unwindfs::query
