#include "convert/export/tar_sink.h"

#include <sys/stat.h>

#include <memory>
#include <set>
#include <string>

#include "convert/base/file_io.h"
#include "convert/base/libarchive.h"

namespace unwindfs::exports {
namespace {

// A tar header holds its file's size, so each file is kept until the next entry begins.
class TarWriter : public TarSink {
 public:
  TarWriter(const Libarchive& library, std::string_view root, int fd)
      : library_(library),
        root_(root),
        fd_(fd),
        archive_(library.write_new(), library.write_free) {}

  Result<> Open() {
    if (!archive_) return FailErrno("cannot start the archive");
    TRY(Checked(library_.write_set_format_gnutar(archive_.get())));
    TRY(Checked(library_.write_add_filter_zstd(archive_.get())));
    // Padding after the compressed stream is an error to zstd.
    TRY(Checked(library_.write_set_bytes_in_last_block(archive_.get(), 1)));
    TRY(Checked(library_.write_open(archive_.get(), this, nullptr, &TarWriter::Emit, nullptr)));
    return AddParents(root_ + "/");
  }

  Result<> BeginFile(std::string_view path) override {
    TRY(EndFile());
    pending_path_ = root_ + "/" + std::string(path);
    return {};
  }
  Result<> Append(Bytes bytes) override {
    pending_.append(AsText(bytes));
    return {};
  }
  Result<> AddSymlink(std::string_view path, std::string_view target) override {
    TRY(EndFile());
    const std::string full = root_ + "/" + std::string(path);
    TRY(AddParents(full));
    return AddHeader(full, AE_IFLNK | 0777, 0, std::string(target).c_str());
  }
  Result<> CopyFile(std::string_view path, int fd) override {
    TRY(EndFile());
    const std::string full = root_ + "/" + std::string(path);
    struct stat status {};
    if (fstat(fd, &status) != 0) return FailErrno("cannot write the archive");
    TRY(AddParents(full));
    TRY(AddHeader(full, AE_IFREG | 0644, status.st_size));
    return ReadInPieces(fd, [this](Bytes bytes) { return AddData(bytes); });
  }

  Result<> Close() {
    TRY(EndFile());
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

  Result<> EndFile() {
    if (pending_path_.empty()) return {};
    TRY(AddParents(pending_path_));
    TRY(AddHeader(std::exchange(pending_path_, ""), AE_IFREG | 0644, pending_.size()));
    return AddData(AsBytes(std::exchange(pending_, "")));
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
  std::string root_;
  int fd_;
  Result<> written_;
  std::set<std::string> directories_;
  std::string pending_path_;
  std::string pending_;
  // Last, since freeing an archive that was not closed writes to it.
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace

Result<> WriteTarZst(std::string_view root, const std::function<Result<>(TarSink&)>& fill, int fd) {
  TarWriter sink(*TRY(Libarchive::Load()), root, fd);
  TRY(sink.Open());
  TRY(fill(sink));
  return sink.Close();
}

}  // namespace unwindfs::exports
