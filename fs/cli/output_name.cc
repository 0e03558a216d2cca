#include "fs/cli/output_name.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <vector>

#include "convert/base/text.h"
#include "convert/export/formats.h"

namespace unwindfs::cli {
namespace {

// Of formats that unwindfs does not write.
constexpr std::string_view kForeignEndings =
    ".zip .7z .rar .tar .tar.gz .tgz .txz .xz .bz2 .lz4 .png .jpg .jpeg .gif .webp .bmp .pdf .xlsx "
    ".docx .parquet .json .ndjson .jsonl .xml .yaml .yml .sqlite .db .jfr .cpuprofile .svgz .csv "
    ".tsv .md";

// The length of the longest of the endings that the name has, or 0.
size_t LongestEnding(std::string_view name, std::string_view endings) {
  const std::vector<std::string> words = absl::StrSplit(std::string(endings), ' ');
  size_t longest = 0;
  for (const std::string& ending : words) {
    if (name.ends_with(ending)) longest = std::max(longest, ending.size());
  }
  return longest;
}

size_t LongestEnding(std::string_view name, const exports::Format& format) {
  return std::max(LongestEnding(name, format.extension), LongestEnding(name, format.other_endings));
}

std::string Endings() {
  std::string text;
  std::string others;
  for (const exports::Format& format : exports::AllFormats()) {
    if (!format.is_option) continue;
    if (format.extension.empty()) {
      others += fmt::format("{}{}", others.empty() ? "" : ", ", format.name);
    } else {
      text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", format.extension, format.name);
    }
  }
  return fmt::format("the endings that choose a format are {}; --format also takes {}", text,
                     others);
}

}  // namespace

Result<std::string_view> FormatForOutput(const std::string& output, std::string_view named) {
  // The dot makes "symbols.tar.zst" a bundle too.
  const std::string name = "." + absl::AsciiStrToLower(std::string(BaseName(output)));
  if (name.rfind('.') == 0) return named.empty() ? exports::kView : named;
  // The longest ending that is known says what the name means.
  size_t longest = LongestEnding(name, kForeignEndings);
  size_t longest_extension = 0;
  std::string_view format = exports::kView;
  for (const exports::Format& row : exports::AllFormats()) {
    longest = std::max(longest, LongestEnding(name, row));
    if (LongestEnding(name, row.extension) <= longest_extension) continue;
    longest_extension = row.extension.size();
    format = row.name;
  }
  if (!named.empty()) format = named;
  if (LongestEnding(name, exports::FormatNamed(format)) == longest) return format;
  return Fail("{} is no name for the format {}: {}", output, format, Endings());
}

}  // namespace unwindfs::cli
