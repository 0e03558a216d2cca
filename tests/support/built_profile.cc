#include "tests/support/built_profile.h"

#include "convert/base/file_io.h"
#include "convert/export/export.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {

BuiltProfile::BuiltProfile(const RecordingBuilder& builder) {
  ConvertedView converted = ConvertOrDie(builder.Build());
  view_ = std::move(converted.bytes);
  report_ = std::move(converted.report);
}

std::string BuiltProfile::Export(std::string_view format, uint64_t named_functions) const {
  const auto find_names = [named_functions](const profile::Profile& profile) {
    profile::Names names;
    for (const profile::Location& location : profile.table.locations) {
      const profile::Module& module = profile.table.modules[location.module];
      if (module.kind == process::FileKind::kFile) {
        names[profile::ModuleKey(module)].Add(location.offset,
                                              {.symbol = {"native", location.offset, 1}});
      }
      const uint64_t function = (location.offset - kBuiltJitStart) / 256;
      if (module.kind != process::FileKind::kAnonymous || function >= named_functions) continue;
      const std::string name = fmt::format("f{}", function);
      names[profile::ModuleKey(module)].Add(
          location.offset,
          {.symbol = {name, kBuiltJitStart + function * 256, 256}, .source = {"/src/app.js", 7}});
    }
    return names;
  };
  const UniqueFd view = MemoryFileWith(view_);
  const UniqueFd output = OrDie(CreateMemoryFile());
  OrDie(exports::ExportFile(exports::FormatNamed(format),
                            {.view_fd = view.get(), .report = report_, .find_names = find_names},
                            output.get()));
  return ReadFd(output.get());
}

RecordingBuilder JitRecording(uint64_t functions) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout}).Task(7'654'321).Comm("app");
  builder.Mmap("//anon", kBuiltJitStart, functions * 256);
  for (uint64_t function = 0; function < functions; ++function) {
    const uint64_t ip = kBuiltJitStart + function * 256 + 8;
    builder.Sample({.ip = ip, .period = 1, .callchain = {perf::kContextUser, ip}});
  }
  return builder;
}

}  // namespace unwindfs
