#include "convert/profile/pack_reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "convert/base/file_io.h"
#include "convert/base/libarchive.h"
#include "convert/base/text.h"
#include "convert/perfdata/format.h"

namespace unwindfs::profile {
namespace {

constexpr size_t kPackBlockBytes = 64 << 10;

// Gives the next bytes of a file, and fewer than were asked for only at its end.
using PackedBytes = std::function<Result<size_t>(std::span<uint8_t>)>;

// The path below `symbols/`, which is at the top or in one directory.
std::optional<std::string_view> PathInBundle(std::string_view path) {
  for (int depth = 0; depth < 2; ++depth) {
    if (TakeUntil('/', path) == kBundleDirectory) return path;
  }
  return std::nullopt;
}

class TarReader {
 public:
  TarReader(const Libarchive& library, PackedBytes read)
      : library_(library),
        read_(std::move(read)),
        archive_(library.read_new(), library.read_free) {}

  // False if it is no tar file.
  bool Open() {
    return archive_ && library_.read_support_filter_zstd(archive_.get()) == ARCHIVE_OK &&
           library_.read_support_format_tar(archive_.get()) == ARCHIVE_OK &&
           library_.read_open(archive_.get(), this, nullptr, &TarReader::Fetch, nullptr) ==
               ARCHIVE_OK;
  }

  // Null at the end.
  Result<archive_entry*> Next() {
    archive_entry* entry = nullptr;
    const int status = library_.read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF) return nullptr;
    if (status < ARCHIVE_WARN || library_.entry_pathname(entry) == nullptr) return Damage();
    return entry;
  }

  Result<size_t> Read(std::span<uint8_t> buffer) {
    const la_ssize_t size = library_.read_data(archive_.get(), buffer.data(), buffer.size());
    if (size < 0) return Damage();
    return size;
  }

 private:
  static la_ssize_t Fetch(archive* /*archive*/, void* context, const void** data) {
    auto& self = *static_cast<TarReader*>(context);
    self.fetched_ = self.read_(self.block_);
    *data = self.block_.data();
    return self.fetched_ ? static_cast<la_ssize_t>(*self.fetched_) : -1;
  }

  // libarchive's message may quote the file.
  Failure Damage() const {
    return fetched_ ? Fail("it is damaged or cut short") : Failure(fetched_.error());
  }

  const Libarchive& library_;
  PackedBytes read_;
  Result<size_t> fetched_ = 0;
  Blob block_ = Blob(kPackBlockBytes);
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

PackedBytes BytesOfFile(int fd) {
  return [fd, offset = uint64_t{0}](std::span<uint8_t> buffer) mutable {
    Result<size_t> size = ReadFullAt(fd, buffer, offset);
    offset += size.value_or(0);
    return size;
  };
}

class PackReader {
 public:
  explicit PackReader(const PackLimits& limits) : limits_(limits) {}

  // False if it is no tar file.
  Result<bool> AddTar(PackedBytes bytes) {
    const Libarchive& library = *TRY(Libarchive::Load());
    TarReader tar(library, std::move(bytes));
    if (!tar.Open()) return false;
    while (archive_entry* entry = TRY(tar.Next())) {
      const char* owner = library.entry_uname(entry);
      if (owner != nullptr && owner[0] != '\0') ++contents_.named_owners;
      const char* target = library.entry_symlink(entry);
      TRY(Add(library.entry_pathname(entry), library.entry_filetype(entry),
              target != nullptr ? target : "",
              [&tar](std::span<uint8_t> buffer) { return tar.Read(buffer); }));
    }
    return true;
  }

  Result<> AddDirectory(int fd) {
    const std::string top = PathOfDescriptor(fd) + "/";
    const bool is_bundle = access((top + kManifestPath).c_str(), F_OK) == 0 ||
                           access((top + ".build-id").c_str(), F_OK) == 0;
    const std::string prefix = is_bundle ? fmt::format("{}/", kBundleDirectory) : "";
    std::error_code error;
    for (std::filesystem::recursive_directory_iterator at(top, error), end; !error && at != end;
         at.increment(error)) {
      const std::string& path = at->path().native();
      struct stat status {};
      if (lstat(path.c_str(), &status) != 0) return FailErrno("cannot examine a file in it");
      UniqueFd file;
      if (S_ISREG(status.st_mode)) {
        file.Reset(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
        if (!file) return FailErrno("cannot open a file in it");
      }
      std::error_code not_a_link;
      TRY(Add(prefix + path.substr(top.size()), status.st_mode & S_IFMT,
              std::filesystem::read_symlink(path, not_a_link).native(), BytesOfFile(file.get())));
    }
    return error ? FailWith(error.value(), "cannot list it") : Result<>();
  }

  PackContents Take() { return std::move(contents_); }

 private:
  Result<> Add(std::string_view path, mode_t type, std::string_view target,
               const PackedBytes& read) {
    if (++entries_ > limits_.entries) return Fail("it has over {} entries", limits_.entries);
    TRY(Spend(path.size() + target.size()));
    while (path.starts_with("./")) path.remove_prefix(2);
    const std::optional<std::string_view> in_bundle = PathInBundle(path);
    if (in_bundle && !contents_.bundle) contents_.bundle.emplace();
    if (type == S_IFDIR) return {};
    if (type != S_IFREG && type != S_IFLNK) return Fail("it holds a hard link or a special file");

    BundleFile file{.contents = std::string(target), .is_link = type == S_IFLNK};
    if (!file.is_link) {
      if (!in_bundle && !is_nested_ && path.ends_with(".tar.zst")) return AddNested(read);
      Blob block(kPackBlockBytes);
      while (const size_t size = TRY(read(block))) {
        const std::string_view bytes = AsText(Bytes(block).first(size));
        if (!in_bundle && file.contents.empty() && bytes.starts_with(perf::kPerfMagic)) {
          return AddView(block, size, read);
        }
        TRY(Spend(size));
        file.contents += bytes;
      }
    }
    BundleFiles& files = in_bundle ? *contents_.bundle : contents_.others;
    if (files.emplace(in_bundle.value_or(path), std::move(file)).second) return {};
    return Fail("it holds two files of one name, or two bundles: take one profile at a time");
  }

  Result<> AddNested(const PackedBytes& read) {
    is_nested_ = true;
    uint64_t packed_bytes = 0;
    const bool is_tar = TRY(AddTar([&](std::span<uint8_t> buffer) -> Result<size_t> {
      const size_t size = TRY(read(buffer));
      packed_bytes += size;
      TRY(Check(packed_bytes));
      return size;
    }));
    is_nested_ = false;
    // What follows the end of the inner file is read too, or it would be skipped without a limit.
    Blob block(kPackBlockBytes);
    while (const size_t size = TRY(read(block))) TRY(Spend(size));
    return is_tar ? Result<>() : Fail("a bundle or a pack in it is damaged");
  }

  Result<> AddView(Blob& block, size_t size, const PackedBytes& read) {
    if (contents_.view) return Fail("it holds more than one perf.data: take one profile at a time");
    contents_.view = TRY(CreateMemoryFile());
    for (uint64_t total = 0; size > 0; size = TRY(read(block))) {
      total += size;
      if (total > limits_.view_bytes) {
        return Fail("its view is over the limit of {} MiB: unpack it with tar",
                    limits_.view_bytes >> 20);
      }
      TRY(WriteAll(contents_.view.get(), Bytes(block).first(size)));
    }
    return {};
  }

  Result<> Spend(uint64_t size) { return Check(spent_bytes_ += size); }
  Result<> Check(uint64_t size) const {
    if (size <= limits_.other_bytes) return {};
    return Fail("unpacked, it is over the limit of {} MiB", limits_.other_bytes >> 20);
  }

  const PackLimits& limits_;
  PackContents contents_;
  uint64_t entries_ = 0;
  uint64_t spent_bytes_ = 0;
  bool is_nested_ = false;
};

}  // namespace

Result<std::optional<PackContents>> ReadPack(int fd, const PackLimits& limits) {
  const struct stat status = TRY(StatusOfFile(fd));
  PackReader reader(limits);
  if (S_ISDIR(status.st_mode)) {
    TRY(reader.AddDirectory(fd));
  } else if (!S_ISREG(status.st_mode) || !TRY(reader.AddTar(BytesOfFile(fd)))) {
    return std::nullopt;
  }
  return reader.Take();
}

Result<BundleFiles> ReadBundleFiles(int fd) {
  std::optional<PackContents> contents = TRY(ReadPack(fd));
  if (!contents || !contents->bundle) return Fail("it is damaged, or is not a bundle");
  return *std::move(contents->bundle);
}

}  // namespace unwindfs::profile
