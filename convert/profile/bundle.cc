#include "convert/profile/bundle.h"

#include <xxhash.h>

#include "convert/base/cursor.h"
#include "convert/base/file_io.h"
#include "convert/base/proto.h"
#include "convert/profile/perf_symbols.h"
#include "convert/profile/trailer.h"

namespace unwindfs::profile {

Result<std::optional<Manifest>> ReadManifest(const BundleFiles& files) {
  constexpr std::string_view kMagic = "unwindfs profile";
  const auto file = files.find(kManifestPath);
  if (file == files.end()) return std::nullopt;
  Cursor in(AsBytes(file->second.contents));
  const std::string_view magic = AsText(in.Take(kMagic.size()));
  const uint64_t checksum = in.U64();
  const Bytes body = in.Rest();
  if (magic != kMagic || checksum != XXH3_64bits(body.data(), body.size())) {
    return Fail("it is damaged: its manifest fails its checksum");
  }
  Result<Manifest> manifest = DecodeProto<Manifest>(body);
  if (!manifest || manifest->version != 2 || !HasKnownEnums(manifest->report)) {
    return Fail("it is damaged: its manifest is malformed");
  }
  return *std::move(manifest);
}

Result<bool> TakeBundle(const BundleFiles& files, Profile& profile) {
  std::optional<Names> names;
  if (std::optional<Manifest> manifest = TRY(ReadManifest(files))) {
    const FileHash view = TRY(HashFile(profile.view.get(), profile.view_bytes));
    if (view.of_128_bits != manifest->view) return false;
    names = DecodeNames(manifest->names);
    if (!names) return Fail("it is damaged: its manifest is malformed");
    if (!profile.has_report()) profile.report = std::move(manifest->report);
  } else {
    TRY(ReadSamples(profile, ProfileDetail::kLocations));
    names = TRY(NamesOfSymbolFiles(files, profile.table));
    if (!names) return false;
  }
  for (const auto& [key, module] : *names) profile.names[key].Improve(module);
  profile.has_names = true;
  return true;
}

}  // namespace unwindfs::profile
