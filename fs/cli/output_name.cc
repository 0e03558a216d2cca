#include "fs/cli/output_name.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <vector>

#include "convert/base/text.h"
#include "convert/export/formats.h"

namespace unwindfs::cli {
namespace {

struct Ending {
  std::string_view endings;
  std::string_view formats;  // Those that --format may put in such a file.
};

// The first row that matches counts. Words have a space on both sides.
constexpr auto kEndings = std::to_array<Ending>({
    {" .zip .7z .rar .tar .tar.gz .tgz .txz .xz .bz2 .lz4 .png .jpg .jpeg .gif .webp .bmp .pdf "
     ".html "
     ".htm .xlsx .docx .parquet .json .ndjson .jsonl .xml .yaml .yml .sqlite .db .jfr "
     ".cpuprofile .svgz .csv .tsv .md ",
     ""},
    {" .data ", " perf "},
    {" .svg .flamegraph ", " flamegraph "},
    {" .folded .collapsed ", " folded "},
    {" .txt .speedscope ", " folded script "},
    {" .json.gz ", " firefox "},
    {" .ndjson.gz .jsonl.gz ", " rows "},
    {" .pb.gz .pb .pprof .pgo ", " pprof cpu-pprof "},
    {" .gz ", " pprof cpu-pprof firefox rows "},
    {" .zst .tzst ", " pack symbols "},
    {" .ctf ", " ctf "},
});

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
  const auto row = std::ranges::find_if(kEndings, [&](const Ending& ending) {
    const std::vector<std::string> words =
        absl::StrSplit(std::string(ending.endings), ' ', absl::SkipEmpty());
    return std::ranges::any_of(words, ends_name);
  });
  if (!has_ending || row == kEndings.end() ||
      row->formats.find(fmt::format(" {} ", format)) != std::string_view::npos) {
    return format;
  }
  return Fail("{} is no name for the format {}: {}", output, format, Endings());
}

}  // namespace unwindfs::cli
