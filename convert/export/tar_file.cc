#include "convert/export/tar_file.h"

#include <sys/stat.h>

#include <memory>
#include <set>
#include <string>

#include "convert/base/file_io.h"
#include "convert/base/libarchive.h"

namespace unwindfs::exports {
namespace {

class TarWriter {
 public:
  TarWriter(const Libarchive& library, int fd)
      : library_(library), fd_(fd), archive_(library.write_new(), library.write_free) {}

  Result<> Write(const TarFiles& files, std::string_view prefix,
                 const profile::BundleFiles& bundle) {
    if (!archive_) return FailErrno("cannot start the archive");
    TRY(Checked(library_.write_set_format_gnutar(archive_.get())));
    TRY(Checked(library_.write_add_filter_zstd(archive_.get())));
    // Padding after the compressed stream is an error to zstd.
    TRY(Checked(library_.write_set_bytes_in_last_block(archive_.get(), 1)));
    TRY(Checked(library_.write_open(archive_.get(), this, nullptr, &TarWriter::Emit, nullptr)));
    const std::string directory = fmt::format("{}{}/", prefix, profile::kBundleDirectory);
    if (files.empty()) TRY(AddParents(directory));
    for (const auto& [path, fd] : files) {
      TRY(AddParents(path));
      TRY(AddHeader(path, AE_IFREG | 0644, TRY(SizeOfFile(fd.get()))));
      TRY(ReadInPieces(fd.get(), [this](Bytes bytes) { return AddData(bytes); }));
    }
    for (const auto& [name, file] : bundle) {
      TRY(AddParents(directory + name));
      if (file.is_link) {
        TRY(AddHeader(directory + name, AE_IFLNK | 0777, 0, file.contents.c_str()));
      } else {
        TRY(AddHeader(directory + name, AE_IFREG | 0644, file.contents.size()));
        TRY(AddData(AsBytes(file.contents)));
      }
    }
    return Checked(library_.write_close(archive_.get()));
  }

 private:
  static la_ssize_t Emit(archive* /*archive*/, void* context, const void* data, size_t size) {
    auto& self = *static_cast<TarWriter*>(context);
    if (self.written_)
      self.written_ = WriteAll(self.fd_, {static_cast<const uint8_t*>(data), size});
    return self.written_ ? static_cast<la_ssize_t>(size) : -1;
  }

  Result<> Checked(int64_t status) const {
    if (status >= 0 || !written_) return written_;
    const char* cause = library_.error_string(archive_.get());
    return Fail("cannot write the archive: {}", cause != nullptr ? cause : "unknown error");
  }

  Result<> AddParents(const std::string& path) {
    for (size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string::npos;) {
      const auto [directory, is_new] = directories_.insert(path.substr(0, slash));
      if (is_new) TRY(AddHeader(*directory, AE_IFDIR | 0755, 0));
    }
    return {};
  }

  Result<> AddHeader(const std::string& path, mode_t mode, uint64_t size,
                     const char* link_target = nullptr) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(library_.entry_new(),
                                                                         library_.entry_free);
    if (!entry) return FailErrno("cannot write the archive");
    library_.entry_set_pathname(entry.get(), path.c_str());
    library_.entry_set_mode(entry.get(), mode);
    library_.entry_set_size(entry.get(), static_cast<int64_t>(size));
    if (link_target != nullptr) library_.entry_set_symlink(entry.get(), link_target);
    return Checked(library_.write_header(archive_.get(), entry.get()));
  }

  Result<> AddData(Bytes bytes) {
    return Checked(library_.write_data(archive_.get(), bytes.data(), bytes.size()));
  }

  const Libarchive& library_;
  int fd_;
  Result<> written_;
  std::set<std::string> directories_;
  // Last, since freeing an archive that was not closed writes to it.
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace

Result<> WriteTarZst(const TarFiles& files, std::string_view prefix,
                     const profile::BundleFiles& bundle, int fd) {
  return TarWriter(*TRY(Libarchive::Load()), fd).Write(files, prefix, bundle);
}

}  // namespace unwindfs::exports
