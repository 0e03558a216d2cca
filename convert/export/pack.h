// What a pack holds besides its view and its bundle.
#pragma once

#include <array>
#include <string_view>

#include "convert/export/formats.h"

namespace unwindfs::exports {

inline constexpr std::array<std::string_view, 3> kPackedFormats = {kPage, "flamegraph", kReport};
inline constexpr std::string_view kPackReadmePath = "README.txt";
extern const std::string_view kPackReadme;

}  // namespace unwindfs::exports
