// Reads arbitrary bytes as a pack, and exports and audits what it can. Nothing may crash.
#include "convert/audit/audit_pack.h"
#include "convert/base/file_io.h"
#include "convert/base/proto.h"
#include "convert/export/export.h"
#include "convert/profile/bundle.h"
#include "convert/profile/manifest.h"
#include "convert/profile/pack_reader.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

// Mutations would never get past the checksums, so they are made right again.
void RepairChecksums(profile::PackContents& pack) {
  constexpr size_t kHeaderBytes = 24;
  const auto file = pack.bundle->find(profile::kManifestPath);
  if (file == pack.bundle->end() || file->second.contents.size() < kHeaderBytes) return;
  Result<profile::Manifest> manifest =
      DecodeProto<profile::Manifest>(AsBytes(file->second.contents).subspan(kHeaderBytes));
  if (!manifest) return;
  manifest->view = OrDie(profile::DigestOfView(pack.view.get()));
  profile::AddManifest(*std::move(manifest), *pack.bundle);
}

void ExportAll(const profile::PackContents& pack) {
  const Result<profile::Bundle> bundle = profile::OpenBundle(*pack.bundle, pack.view.get());
  if (!bundle) return;
  const exports::ExportRequest request{
      .view_fd = pack.view.get(),
      .report = bundle->report.value_or(profile::Report()),
      .find_names = [&](const profile::Profile&) { return *profile::DecodeNames(bundle->names); }};
  for (const exports::Format& format : exports::AllFormats()) {
    if (format.write_file == nullptr) continue;
    (void)exports::ExportFile(format, request, OrDie(CreateMemoryFile()).get());
  }
}

}  // namespace
}  // namespace unwindfs

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace unwindfs;
  const perf::RecordingFiles input{.name = "input", .main = MemoryFileWith(AsText({data, size}))};
  auto pack = profile::ReadPack(input.main.get(), {.view_bytes = 1 << 20, .other_bytes = 1 << 20})
                  .value_or(std::nullopt);
  if (!pack) return 0;
  (void)audit::AuditPack(input, {});
  if (!pack->view || !pack->bundle) return 0;
  RepairChecksums(*pack);
  ExportAll(*pack);
  return 0;
}
