// The one table of what can be made from a profile. The command line, the mount and the cache all
// act on it.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "convert/base/result.h"

namespace unwindfs::exports {

struct ExportInput;
class TreeSink;

struct Format {
  std::string_view name;       // For --format, and in the cache's keys.
  std::string_view file_name;  // Under .views/NAME/. Empty if the mount does not list it.
  bool is_option = false;      // Whether --format takes it.
  bool is_binary = false;      // It is not written to a terminal.
  bool has_one_event = false;
  // It needs only sums of stacks and no view, so it can be of several profiles. It has all their
  // events unless one is named, or can compare them with a base.
  bool sums_profiles = false;
  bool has_all_events = false;
  bool takes_base = false;
  std::string_view extension;      // An output whose name ends so has this format by default.
  std::string_view other_endings;  // That its output may have too, with spaces between them.
  bool reads_samples = false;      // Its writer gets the stacks, with their names.
  bool shows_time = false;         // And also the samples, or ExportInput::tree.

  // It has one of these two.
  Result<> (*write_file)(const ExportInput& input, int fd) = nullptr;
  Result<> (*write_tree)(const ExportInput& input, TreeSink& tree) = nullptr;

  bool is_tree() const { return write_tree != nullptr; }
};

// The formats that commands ask for by themselves.
inline constexpr std::string_view kView = "perf";
inline constexpr std::string_view kPipeView = "perf-pipe";
inline constexpr std::string_view kReport = "report";
inline constexpr std::string_view kExplanation = "explanation";
inline constexpr std::string_view kBundle = "symbols";
inline constexpr std::string_view kPage = "html";
inline constexpr std::string_view kPack = "pack";
inline constexpr std::string_view kRows = "rows";

std::span<const Format> AllFormats();
const Format& FormatNamed(std::string_view name);  // It must be in the table.

// What a pack holds besides its view and its bundle.
inline constexpr std::array<std::string_view, 3> kPackedFormats = {kPage, "flamegraph", kReport};
inline constexpr std::string_view kPackReadmePath = "README.txt";
extern const std::string_view kPackReadme;

}  // namespace unwindfs::exports
