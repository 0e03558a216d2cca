#include "convert/profile/manifest.h"

#include <xxhash.h>

#include <algorithm>
#include <memory>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"
#include "convert/base/file_io.h"
#include "convert/base/proto.h"

namespace unwindfs::profile {
namespace {

constexpr std::string_view kManifestMagic = "unwindfs profile";

uint64_t ChecksumOfOtherFiles(const BundleFiles& files) {
  uint64_t checksum = 0;
  for (const auto& [path, file] : files) {
    if (path == kManifestPath) continue;
    checksum = XXH3_64bits_withSeed(path.data(), path.size(), checksum + (file.is_link ? 1 : 0));
    checksum = XXH3_64bits_withSeed(file.contents.data(), file.contents.size(), checksum);
  }
  return checksum;
}

template <typename Enum>
bool IsUpTo(Enum value, Enum last) {
  return static_cast<unsigned>(value) <= static_cast<unsigned>(last);
}

bool HasKnownEnums(const Report& report) {
  return IsUpTo(report.policy, sanitize::Policy::kAnonymous) &&
         IsUpTo(report.stitch, sanitize::StitchMode::kOff) &&
         std::ranges::all_of(report.libraries, [](const LibraryReport& library) {
           return IsUpTo(library.status, BinaryStatus::kChanged) &&
                  IsUpTo(library.kind, process::FileKind::kKernelSymbol);
         });
}

}  // namespace

Result<ViewDigest> DigestOfView(int view_fd) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  if (!state) return FailErrno("cannot read the view");
  XXH3_128bits_reset(state.get());
  TRY(ReadInPieces(view_fd, [&state](Bytes bytes) -> Result<> {
    XXH3_128bits_update(state.get(), bytes.data(), bytes.size());
    return {};
  }));
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return ViewDigest{hash.low64, hash.high64};
}

void AddManifest(Manifest manifest, BundleFiles& files) {
  manifest.files_checksum = ChecksumOfOtherFiles(files);
  const std::string body = EncodeProto(manifest);
  ByteWriter out;
  out.Append(AsBytes(kManifestMagic));
  out.U64(XXH3_64bits(body.data(), body.size()));
  out.Append(AsBytes(body));
  files[kManifestPath].contents = AsText(out.bytes());
}

Result<std::optional<Manifest>> ReadManifest(const BundleFiles& files) {
  const auto file = files.find(kManifestPath);
  if (file == files.end()) return std::nullopt;
  Cursor in(AsBytes(file->second.contents));
  const std::string_view magic = AsText(in.Take(kManifestMagic.size()));
  const uint64_t checksum = in.U64();
  const Bytes body = in.Rest();
  if (magic != kManifestMagic || checksum != XXH3_64bits(body.data(), body.size())) {
    return Fail("it is damaged: its manifest fails its checksum");
  }
  Result<Manifest> manifest = DecodeProto<Manifest>(body);
  if (manifest && manifest->version > kBundleVersion) {
    return Fail("it is of version {}, and needs a newer unwindfs", manifest->version);
  }
  if (!manifest || !HasKnownEnums(manifest->report) || !DecodeNames(manifest->names)) {
    return Fail("it is damaged: its manifest is malformed");
  }
  if (manifest->files_checksum != ChecksumOfOtherFiles(files)) {
    return Fail("it is damaged: its files are not those that its manifest lists");
  }
  return *std::move(manifest);
}

}  // namespace unwindfs::profile
