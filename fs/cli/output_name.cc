#include "fs/cli/output_name.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "convert/base/text.h"
#include "convert/export/formats.h"

namespace unwindfs::cli {
namespace {

// Of what unwindfs never writes.
constexpr auto kForeignEndings = std::to_array<std::string_view>(
    {".zip", ".7z",   ".rar", ".tar",  ".tar.gz", ".tgz",     ".tar.xz",   ".tar.bz2",
     ".xz",  ".bz2",  ".lz4", ".png",  ".jpg",    ".jpeg",    ".gif",      ".webp",
     ".pdf", ".html", ".htm", ".xlsx", ".docx",   ".parquet", ".ndjson.gz"});
// Of what may be one of its exports, but is no perf.data.
constexpr auto kVagueEndings = std::to_array<std::string_view>(
    {".gz", ".zst", ".json", ".ndjson", ".jsonl", ".txt", ".csv", ".tsv", ".xml", ".md", ".pb",
     ".pprof", ".svgz", ".collapsed", ".speedscope", ".ctf"});

std::string Endings() {
  std::string text = ".data (perf)";
  std::string others;
  for (const exports::Format& format : exports::AllFormats()) {
    if (!format.is_option || format.name == exports::kView) continue;
    if (format.extension.empty()) {
      others += fmt::format("{}{}", others.empty() ? "" : ", ", format.name);
    } else {
      text += fmt::format(", {} ({})", format.extension, format.name);
    }
  }
  return fmt::format("the endings that choose a format are {}; --format also takes {}", text,
                     others);
}

}  // namespace

Result<std::string_view> FormatForOutput(const std::string& output, std::string_view named) {
  // The dot makes "symbols.tar.zst" a bundle too.
  const std::string name = "." + absl::AsciiStrToLower(std::string(BaseName(output)));
  const auto ends_name = [&name](std::string_view ending) { return name.ends_with(ending); };
  const exports::Format* own = nullptr;
  for (const exports::Format& format : exports::AllFormats()) {
    if (format.extension.empty() || !ends_name(format.extension)) continue;
    if (own == nullptr || format.extension.size() > own->extension.size()) own = &format;
  }
  const bool has_ending = name.rfind('.') > 0;
  const std::string_view format = !named.empty()                 ? named
                                  : own != nullptr && has_ending ? own->name
                                                                 : exports::kView;
  const bool is_disguise =
      has_ending && (std::ranges::any_of(kForeignEndings, ends_name) ||
                     (format == exports::kView &&
                      (own != nullptr || std::ranges::any_of(kVagueEndings, ends_name))));
  if (!is_disguise) return format;
  return Fail("{} is no name for the format {}: {}", output, format, Endings());
}

}  // namespace unwindfs::cli
