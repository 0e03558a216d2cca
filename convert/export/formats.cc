#include "convert/export/formats.h"

#include <algorithm>
#include <array>

#include "convert/base/check.h"

namespace unwindfs::exports {

// These declare a writer where its row names it, so that a format needs no header.
#define FILE_WRITER(name)                              \
  .write_file = [](const ExportInput& input, int fd) { \
    Result<> name(const ExportInput&, int);            \
    return name(input, fd);                            \
  }
#define TREE_WRITER(name)                                      \
  .write_tree = [](const ExportInput& input, TreeSink& tree) { \
    Result<> name(const ExportInput&, TreeSink&);              \
    return name(input, tree);                                  \
  }

// clang-format off
constexpr auto kFormats = std::to_array<Format>({
    {.name = kView, .is_option = true, .is_binary = true, .extension = ".data",
     FILE_WRITER(WriteView)},
    {.name = kPipeView, .is_binary = true, FILE_WRITER(WritePipeView)},
    {.name = "pprof", .file_name = "profile.pb.gz", .is_option = true, .is_binary = true,
     .has_one_event = true, .sums_profiles = true, .has_all_events = true, .takes_base = true,
     .extension = ".pb.gz", .other_endings = ".pb .pprof .pgo .gz",
     .reads_samples = true, FILE_WRITER(WritePprof)},
    {.name = "cpu-pprof", .file_name = "cpu.pprof", .is_option = true, .is_binary = true,
     .has_one_event = true, .sums_profiles = true, .has_all_events = true,
     .other_endings = ".pb.gz .pb .pprof .pgo .gz",
     .reads_samples = true, FILE_WRITER(WriteCpuPprof)},
    {.name = "folded", .file_name = "stacks.folded", .is_option = true, .has_one_event = true,
     .sums_profiles = true, .takes_base = true, .extension = ".folded",
     .other_endings = ".collapsed .txt .speedscope",
     .reads_samples = true, FILE_WRITER(WriteFolded)},
    {.name = "flamegraph", .file_name = "flamegraph.svg", .is_option = true, .has_one_event = true,
     .sums_profiles = true, .takes_base = true, .extension = ".svg", .other_endings = ".flamegraph",
     .reads_samples = true, FILE_WRITER(WriteFlamegraph)},
    {.name = kPage, .file_name = "report.html", .is_option = true, .has_one_event = true,
     .sums_profiles = true, .has_all_events = true, .takes_base = true, .extension = ".html",
     .other_endings = ".htm", .reads_samples = true, .shows_time = true, FILE_WRITER(WritePage)},
    {.name = "events", .file_name = "events",
     .reads_samples = true, TREE_WRITER(WriteEvents)},
    {.name = "firefox", .file_name = "firefox.json.gz", .is_option = true, .is_binary = true,
     .has_one_event = true, .extension = ".json.gz", .other_endings = ".gz", .reads_samples = true,
     FILE_WRITER(WriteFirefox)},
    {.name = kRows, .file_name = "rows.ndjson.gz", .is_option = true, .is_binary = true,
     .sums_profiles = true, .has_all_events = true, .extension = ".ndjson.gz",
     .other_endings = ".jsonl.gz .gz",
     FILE_WRITER(WriteRows)},
    {.name = "script", .file_name = "script.txt", .is_option = true,
     .other_endings = ".txt .speedscope", .reads_samples = true, FILE_WRITER(WriteScript)},
    {.name = "ctf", .file_name = "ctf", .is_option = true, .other_endings = ".ctf",
     TREE_WRITER(WriteCtf)},
    {.name = kBundle, .file_name = "symbols.tar.zst", .is_option = true, .is_binary = true,
     .extension = ".symbols.tar.zst", .other_endings = ".tar.zst .zst .tzst",
     .reads_samples = true, FILE_WRITER(WriteBundle)},
    {.name = kPack, .file_name = "pack.tar.zst", .is_option = true, .is_binary = true,
     .has_one_event = true, .extension = ".tar.zst", .other_endings = ".zst .tzst",
     .reads_samples = true, .shows_time = true, FILE_WRITER(WritePack)},
    {.name = "symbols-tree", .file_name = "symbols",
     .reads_samples = true, TREE_WRITER(WriteBundleTree)},
    {.name = "buildids", .file_name = "buildids.txt",
     FILE_WRITER(WriteBuildIds)},
    {.name = kReport, .file_name = "report.json",
     .reads_samples = true, FILE_WRITER(WriteReportJson)},
    {.name = kExplanation,
     .reads_samples = true, FILE_WRITER(WriteExplanation)},
});
// clang-format on

#undef FILE_WRITER
#undef TREE_WRITER

std::span<const Format> AllFormats() { return kFormats; }

const Format& FormatNamed(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &Format::name);
  CHECK(found != kFormats.end());
  return *found;
}

}  // namespace unwindfs::exports
