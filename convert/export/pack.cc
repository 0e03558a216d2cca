// A profile for a reader who may lack unwindfs: with its symbols for perf, and what needs no tool.

#include <utility>

#include "convert/base/file_io.h"
#include "convert/export/export.h"
#include "convert/export/formats.h"
#include "convert/export/symbol_bundle.h"
#include "convert/export/tar_file.h"

namespace unwindfs::exports {

const std::string_view kPackReadme = R"(A profile recorded with Linux perf, and packed by unwindfs.
It has callchains and their names, and none of the programs' memory, registers or arguments.

report.html      Open it in a browser.
flamegraph.svg   Its flame graph alone.
report.json      How many stacks are whole, and the policy that the profile obeys.
perf.data        The profile: its samples, and the names of their frames.
symbols/         The same names, for perf.

With perf, in this directory:

    perf --buildid-dir symbols report -f -i perf.data

If symbols/ holds any of these, perf needs one more step to name that code:

    perf-PID.map   cp symbols/perf-*.map /tmp
    kallsyms       add --kallsyms symbols/kallsyms
    symfs/         add --symfs "$PWD/symbols/symfs"

With unwindfs, in this directory, or with the pack itself in place of perf.data:

    unwindfs top perf.data
    unwindfs perf report -i perf.data
    unwindfs convert perf.data -o stacks.folded
    unwindfs convert perf.data -o profile.pb.gz
    unwindfs explain perf.data
)";

Result<> WritePack(const ExportInput& input, int fd) {
  TarFiles files;
  const auto add = [&files](std::string_view name, UniqueFd file) {
    return files.emplace_back(fmt::format("profile/{}", name), std::move(file)).second.get();
  };
  TRY(WriteAll(add(kPackReadmePath, TRY(CreateMemoryFile())), AsBytes(kPackReadme)));
  for (const std::string_view name : kPackedFormats) {
    const Format& format = FormatNamed(name);
    TRY(format.write_file(input, add(format.file_name, TRY(CreateMemoryFile()))));
  }
  add("perf.data", Duplicate(input.profile.view.get()));
  return WriteTarZst(files, "profile/", BundleOf(input.profile), fd);
}

}  // namespace unwindfs::exports
