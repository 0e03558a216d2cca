#include "convert/profile/bundle.h"

#include <algorithm>

#include "convert/profile/manifest.h"
#include "convert/profile/perf_symbols.h"
#include "convert/profile/profile.h"

namespace unwindfs::profile {

bool IsView(const perf::Metadata& metadata) {
  return metadata.cmdline == std::vector<std::string>{"perf", "record"} &&
         std::ranges::none_of(metadata.events, [](const perf::Event& event) {
           return event.attr.Samples(perf::kSampleStackUser);
         });
}

Result<std::optional<Bundle>> MatchBundle(const BundleFiles& files, int view_fd) {
  if (std::optional<Manifest> manifest = TRY(ReadManifest(files))) {
    if (manifest->view != TRY(DigestOfView(view_fd))) return std::nullopt;
    return Bundle{std::move(manifest->report), std::move(manifest->names)};
  }
  const Profile profile = TRY(ReadProfile(view_fd, {}, ProfileDetail::kLocations));
  const std::optional<Names> names = TRY(NamesOfSymbolFiles(files, profile.table));
  if (!names) return std::nullopt;
  return Bundle{.names = EncodeNames(*names)};
}

Result<Bundle> OpenBundle(const BundleFiles& files, int view_fd) {
  std::optional<Bundle> bundle = TRY(MatchBundle(files, view_fd));
  if (!bundle) return Fail("it belongs to another view, or the view has changed since it was made");
  return *std::move(bundle);
}

}  // namespace unwindfs::profile
