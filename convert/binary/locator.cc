#include "convert/binary/locator.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <filesystem>

#include "convert/binary/held_files.h"
#include "convert/binary/provenance.h"
#include "convert/binary/regular_file.h"
#include "convert/binary/search_paths.h"

namespace unwindfs::binary {
namespace {

constexpr std::string_view kVdsoPath = "[vdso]";

std::unique_ptr<ElfFile> OpenElfAt(const std::string& path) {
  const UniqueFd fd = OpenRegularFile(path);
  return fd ? ElfFile::FromFd(fd.get(), path) : nullptr;
}

bool HasBuildId(int fd, const BuildId& id) {
  const auto elf = ElfFile::FromFd(fd, "");
  return elf && id.Matches(elf->build_id());
}

// A later `perf record` of the same program hard-links it into the cache, which moves its ctime.
bool WasOnlyCached(const ElfFile& elf, const FileStamp& stamp, const Provenance& provenance,
                   const SearchPaths& paths) {
  for (const std::string& entry : paths.CacheEntries(elf.build_id())) {
    const UniqueFd link = OpenRegularFile(entry + "/elf");
    const auto linked = link ? StampOf(link.get()) : std::nullopt;
    const auto cached_ns = BirthTimeOf(entry);
    if (linked && cached_ns && linked->inode == stamp.inode &&
        linked->changed_ns == stamp.changed_ns &&
        provenance.IsUnchangedButLinked(stamp, *cached_ns)) {
      return true;
    }
  }
  return false;
}

// After `sudo perf record` and a chown, the link that moved the ctime is in root's cache, which is
// closed to the recording's new owner. All that shows of it is the count of links.
bool MayBeInRootsCache(const FileStamp& stamp, const Provenance& provenance,
                       const SearchPaths& paths) {
  if (geteuid() == 0 || stamp.links < 2 || !provenance.IsAsWritten(stamp)) return false;
  // A link that can be seen has been weighed, and is listed under another id after a rewrite.
  for (const std::string& directory : paths.CacheDirectories()) {
    std::error_code error;
    for (std::filesystem::directory_iterator at(directory, error), end; !error && at != end;
         at.increment(error)) {
      const UniqueFd link = OpenRegularFile(at->path() / "elf");
      const auto linked = link ? StampOf(link.get()) : std::nullopt;
      if (linked && linked->inode == stamp.inode && linked->changed_ns == stamp.changed_ns &&
          (stamp.links == 2 ||
           !HasBuildId(link.get(),
                       BuildId::FromHex(at->path().filename().string()).value_or(BuildId())))) {
        return false;
      }
    }
  }
  return true;
}

// Images of containers have different files at one path, such as libc. With no build id to choose
// by, only the mapped inode itself is taken from among those.
std::unique_ptr<ElfFile> OpenSupplied(const std::vector<std::string>& paths,
                                      const Provenance& provenance) {
  std::unique_ptr<ElfFile> first;
  bool all_agree = true;
  for (const std::string& path : paths) {
    const UniqueFd fd = OpenRegularFile(path);
    auto elf = fd ? ElfFile::FromFd(fd.get(), path) : nullptr;
    if (!elf || !elf->has_code()) continue;
    if (const auto stamp = StampOf(fd.get()); stamp && provenance.IsUnchanged(*stamp)) return elf;
    if (first) {
      all_agree &= first->build_id().empty() ? std::ranges::equal(first->bytes(), elf->bytes())
                                             : first->build_id().Matches(elf->build_id());
    } else {
      first = std::move(elf);
    }
  }
  return all_agree ? std::move(first) : nullptr;
}

// Not its recorded path, which leads to another file or to none.
std::string LiveLabel(const process::MappedFile& file) { return "process:" + file.identity.path; }

LocatedBinary Located(BinaryStatus status, std::unique_ptr<ElfFile> elf) {
  BinaryVerdict verdict{.status = status, .build_id = elf->build_id(), .found_path = elf->path()};
  return {.verdict = std::move(verdict), .elf = std::move(elf)};
}

LocatedBinary NotLocated(const SearchPaths& paths, const BuildId& id) {
  const std::vector<std::string> originals = paths.Originals();
  const bool is_occupied = !originals.empty() && OpenRegularFile(originals.front());
  return {.verdict = {.status = is_occupied ? BinaryStatus::kChanged : BinaryStatus::kMissing,
                      .build_id = id}};
}

}  // namespace

bool IsJitDumpFile(const process::FileIdentity& identity) {
  std::string_view name = identity.path;
  name.remove_prefix(name.rfind('/') + 1);
  return name.starts_with("jitted-") && name.ends_with(".so");
}

BinaryLocator::BinaryLocator(BinarySearch search, RecordingFacts facts, Host host)
    : search_(std::move(search)), facts_(std::move(facts)), host_(std::move(host)) {}

LocatedBinary BinaryLocator::Locate(const process::MappedFile& file) const {
  const BuildId& id = file.identity.build_id;
  switch (file.kind) {
    case process::FileKind::kFile:
      if (search_.held) {
        if (LocatedBinary held = search_.held->Take(file); held.elf) return held;
        if (search_.held->IsHung(file.identity)) return {{BinaryStatus::kMissing, id}};
      }
      return TrustsRecordedId(file) ? LocateById(file, id) : LocateByInode(file);
    case process::FileKind::kVdso:
      return id.empty() ? LocateOwnVdso(file) : LocateById(file, id);
    case process::FileKind::kKernel:
      // A pipe or a compressed recording has no table of build ids.
      if (id.empty() && Provenance(file, facts_, host_).IsSameBoot()) {
        return {.verdict = {.build_id = RunningKernelBuildId()}};
      }
      [[fallthrough]];
    default:
      return {.verdict = {.status = BinaryStatus::kNotNeeded, .build_id = id}};
  }
}

LocatedBinary BinaryLocator::LocateAgain(const process::FileIdentity& identity,
                                         const BinaryVerdict& verdict, uint32_t pid) const {
  if (verdict.status == BinaryStatus::kNotNeeded ||
      (search_.held && search_.held->IsHung(identity))) {
    return {.verdict = verdict};
  }
  const process::MappedFile file{
      .kind = identity.path == kVdsoPath ? process::FileKind::kVdso : process::FileKind::kFile,
      .identity = identity,
      .first_pid = pid,
      // No bound on the time but the recording's end.
      .first_time_ns = verdict.status == BinaryStatus::kVerified ? UINT64_MAX : 0};
  if (verdict.build_id.empty()) {
    return file.kind == process::FileKind::kVdso ? LocateOwnVdso(file) : LocateByInode(file);
  }
  LocatedBinary located = LocateById(file, verdict.build_id);
  if (located.elf && verdict.status == BinaryStatus::kUnverified) {
    located.verdict.status = BinaryStatus::kUnverified;
  }
  return located;
}

// The kernel puts an id in a mapping's record as it maps the file. perf fills its table when the
// recording ends, from whatever is at each path by then.
bool BinaryLocator::TrustsRecordedId(const process::MappedFile& file) const {
  const BuildId& id = file.identity.build_id;
  if (id.empty()) return false;
  if (!file.build_id_from_table || IsJitDumpFile(file.identity)) return true;

  const Provenance provenance(file, facts_, host_);
  const SearchPaths paths(search_, file.identity.path, file.first_pid);
  std::vector<std::string> candidates = paths.Originals();
  for (const std::string& entry : paths.CacheEntries(id)) {
    // A file that is older than its directory is a hard link to the file that perf read.
    const auto cached_ns = BirthTimeOf(entry);
    const auto born_ns = BirthTimeOf(entry + "/elf");
    if (!cached_ns || !born_ns || *born_ns >= *cached_ns) continue;
    if (file.path_is_reused || provenance.IsDuringRecording(*cached_ns)) {
      candidates.push_back(entry + "/elf");
    }
  }

  bool may_be_of_another_file = file.path_is_reused;
  for (const std::string& path : candidates) {
    const UniqueFd fd = OpenRegularFile(path);
    const auto stamp = fd ? StampOf(fd.get()) : std::nullopt;
    if (!stamp) continue;
    const bool is_same_inode = provenance.IsSameInode(*stamp);
    if (provenance.IsReplacement(*stamp)) {
      if (!HasBuildId(fd.get(), id)) continue;
      if (is_same_inode) return false;
      may_be_of_another_file = true;
    } else if (is_same_inode && HasBuildId(fd.get(), id)) {
      return true;
    }
  }
  return !may_be_of_another_file;
}

LocatedBinary BinaryLocator::LocateById(const process::MappedFile& file, const BuildId& id) const {
  std::unique_ptr<ElfFile> best;
  const auto is_final = [&](std::unique_ptr<ElfFile> elf) {
    if (!elf || !id.Matches(elf->build_id()) || !elf->has_code()) return false;
    const bool can_unwind = elf->has_eh_frame() || elf->has_debug_frame();
    if (can_unwind || !best) best = std::move(elf);
    return can_unwind;
  };
  const SearchPaths paths(search_, file.identity.path, file.first_pid);
  bool done = file.kind == process::FileKind::kVdso &&
              is_final(ElfFile::FromImage(OwnVdso(), std::string(kVdsoPath)));
  for (const std::string& path : paths.Binaries(id)) done = done || is_final(OpenElfAt(path));
  if (!best) {
    for (const UniqueFd& fd : OpenLiveFiles(file)) {
      done = done || is_final(ElfFile::FromFd(fd.get(), LiveLabel(file)));
    }
  }
  if (!done) is_final(Download(id, Artifact::kExecutable));

  if (!best) return NotLocated(paths, id);
  LocatedBinary located = Located(BinaryStatus::kVerified, std::move(best));
  located.verdict.build_id = id;
  return located;
}

LocatedBinary BinaryLocator::LocateByInode(const process::MappedFile& file) const {
  const Provenance provenance(file, facts_, host_);
  const SearchPaths paths(search_, file.identity.path, file.first_pid);
  bool is_in_place = false;
  std::unique_ptr<ElfFile> likely;
  for (const std::string& path : paths.Originals()) {
    const UniqueFd fd = OpenRegularFile(path);
    const auto stamp = fd ? StampOf(fd.get()) : std::nullopt;
    if (!stamp || !provenance.IsSameInode(*stamp)) continue;
    is_in_place = true;
    auto elf = ElfFile::FromFd(fd.get(), path);
    if (provenance.IsUnchanged(*stamp) ||
        (IsJitDumpFile(file.identity) && provenance.IsUnchangedSinceEnd(*stamp)) ||
        (elf && WasOnlyCached(*elf, *stamp, provenance, paths))) {
      if (elf && elf->has_code()) return Located(BinaryStatus::kVerified, std::move(elf));
      // Code that a program maps from a file of its own making.
      return {.verdict = {.status = BinaryStatus::kNotNeeded}};
    }
    if (!likely && MayBeInRootsCache(*stamp, provenance, paths)) likely = std::move(elf);
  }
  if (!is_in_place && file.identity.inode != 0) {
    for (const UniqueFd& fd : OpenLiveFiles(file)) {
      const auto stamp = StampOf(fd.get());
      if (!stamp || !provenance.IsUnchangedButMoved(*stamp)) continue;
      auto elf = ElfFile::FromFd(fd.get(), LiveLabel(file));
      if (elf && elf->has_code()) return Located(BinaryStatus::kVerified, std::move(elf));
    }
  }
  if (auto elf = OpenSupplied(paths.Supplied(), provenance)) likely = std::move(elf);
  if (likely && likely->has_code()) return Located(BinaryStatus::kUnverified, std::move(likely));
  return NotLocated(paths, BuildId());
}

std::vector<UniqueFd> BinaryLocator::OpenLiveFiles(const process::MappedFile& file) const {
  if (file.kind != process::FileKind::kFile) return {};
  std::vector<UniqueFd> files;
  if (search_.open_live_files) {
    files = search_.open_live_files(file.identity, file.first_pid);
  } else {
    const std::lock_guard lock(live_mutex_);
    files = live_.Open(file.identity, file.first_pid);
  }
  // It is here that this process's own rights decide.
  for (UniqueFd& fd : files) fd = OpenRegularFile(fmt::format("/proc/self/fd/{}", fd.get()));
  std::erase_if(files, [](const UniqueFd& fd) { return !fd; });
  return files;
}

LocatedBinary BinaryLocator::LocateOwnVdso(const process::MappedFile& file) const {
  if (Provenance(file, facts_, host_).IsSameBoot()) {
    if (auto elf = ElfFile::FromImage(OwnVdso(), std::string(kVdsoPath))) {
      return Located(BinaryStatus::kVerified, std::move(elf));
    }
  }
  for (const std::string& root : search_.symfs) {
    auto elf = OpenElfAt(root + "/" + std::string(kVdsoPath));
    if (elf && elf->has_code()) return Located(BinaryStatus::kUnverified, std::move(elf));
  }
  return {.verdict = {.status = BinaryStatus::kMissing}};
}

std::unique_ptr<ElfFile> BinaryLocator::FindDebugFile(const process::FileIdentity& identity,
                                                      const ElfFile& binary,
                                                      const FileFilter& accepts,
                                                      uint32_t pid) const {
  const BuildId& id = binary.build_id();
  const std::optional<DebugLink> link = binary.debug_link();
  const auto fits = [&](const ElfFile& elf) {
    if (elf.machine() != binary.machine()) return false;
    if (!id.empty()) return id.Matches(elf.build_id()) && accepts(elf);
    return link && crc32_z(0, elf.bytes().data(), elf.bytes().size()) == link->crc && accepts(elf);
  };
  const SearchPaths paths(search_, identity.path, pid);
  for (const std::string& path : paths.DebugFiles(id, link ? link->name : "")) {
    if (auto elf = OpenElfAt(path); elf && fits(*elf)) return elf;
  }
  auto elf = Download(id, Artifact::kDebugInfo);
  return elf && fits(*elf) ? std::move(elf) : nullptr;
}

std::unique_ptr<ElfFile> BinaryLocator::Download(const BuildId& id, Artifact artifact) const {
  if (!search_.download || id.empty()) return nullptr;
  const std::lock_guard lock(download_mutex_);
  const UniqueFd fd = search_.download(id, artifact);
  return fd ? ElfFile::FromFd(fd.get(), "debuginfod:" + id.Hex()) : nullptr;
}

}  // namespace unwindfs::binary
