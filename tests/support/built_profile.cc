#include "tests/support/built_profile.h"

#include "convert/pipeline/kept_profile.h"
#include "convert/profile/trailer.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {

BuiltProfile::BuiltProfile(const RecordingBuilder& builder) {
  ConvertedView converted = ConvertOrDie(builder.Build());
  view_ = std::move(converted.bytes);
  report_ = std::move(converted.report);
}

std::string BuiltProfile::File(uint64_t named_functions) const {
  const UniqueFd file = MemoryFileWith(view_);
  profile::Profile profile = OrDie(pipeline::ProfileOfView(file.get(), report_));
  OrDie(profile::ReadSamples(profile, profile::ProfileDetail::kLocations));
  for (const profile::Location& location : profile.table.locations) {
    const profile::Module& module = profile.table.modules[location.module];
    if (module.kind == process::FileKind::kFile) {
      profile.names[profile::ModuleKey(module)].Add(location.offset,
                                                    {.symbol = {"native", location.offset, 1}});
    }
    const uint64_t function = (location.offset - kBuiltJitStart) / 256;
    if (module.kind != process::FileKind::kAnonymous || function >= named_functions) continue;
    const std::string name = fmt::format("f{}", function);
    profile.names[profile::ModuleKey(module)].Add(
        location.offset,
        {.symbol = {name, kBuiltJitStart + function * 256, 256}, .source = {"/src/app.js", 7}});
  }
  profile.has_names = true;
  profile.id = OrDie(profile::IdOfView(file.get(), report_.policy));
  OrDie(profile::AppendTrailer(profile, file.get()));
  return ReadFd(file.get());
}

std::string BuiltProfile::Export(std::string_view format, uint64_t named_functions) const {
  return ExportOf(File(named_functions), format);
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

RecordingBuilder MixedRecording() {
  constexpr uint64_t kLibrary = 0x5500'0000'1000;
  constexpr uint64_t kKernel = 0xffff'ffff'8100'0100;
  RecordingBuilder builder = JitRecording(2);
  builder.KernelMmap().Mmap("/gone/lib.so", kLibrary, 0x1000);
  builder.Sample({.ip = kKernel,
                  .period = 1,
                  .callchain = {perf::kContextKernel, kKernel, perf::kContextUser, kLibrary + 8}});
  return builder;
}

}  // namespace unwindfs
