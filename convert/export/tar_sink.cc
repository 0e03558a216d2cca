#include "convert/export/tar_sink.h"

#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>

#include <memory>
#include <set>
#include <string>

#include "convert/base/file_io.h"

namespace unwindfs::exports {
namespace {

// libarchive brings libxml2 and ICU with it, which would add milliseconds to the start of every
// command and every conversion. So it is loaded when it is needed, and never unloaded.
class Libarchive {
  static constexpr const char* kFileName = "libarchive.so.13";
  void* handle_ = dlopen(kFileName, RTLD_LAZY | RTLD_LOCAL);
  bool is_complete_ = handle_ != nullptr;

  void* Find(const char* name) {
    void* function = is_complete_ ? dlsym(handle_, name) : nullptr;
    is_complete_ = function != nullptr;
    return function;
  }

 public:
  Result<> Check() const {
    if (is_complete_) return {};
    return MakeFailure(ErrorKind::kSystem, ENOENT,
                       "cannot load libarchive.so.13: install libarchive13", {});
  }

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here.
#define ARCHIVE_FUNCTION(name)     \
  decltype(&archive_##name) name = \
      reinterpret_cast<decltype(&archive_##name)>(Find("archive_" #name))
  // NOLINTEND(bugprone-macro-parentheses)
  ARCHIVE_FUNCTION(error_string);
  ARCHIVE_FUNCTION(entry_new);
  ARCHIVE_FUNCTION(entry_free);
  ARCHIVE_FUNCTION(entry_set_mode);
  ARCHIVE_FUNCTION(entry_set_pathname);
  ARCHIVE_FUNCTION(entry_set_size);
  ARCHIVE_FUNCTION(entry_set_symlink);
  ARCHIVE_FUNCTION(write_new);
  ARCHIVE_FUNCTION(write_free);
  ARCHIVE_FUNCTION(write_set_format_gnutar);
  ARCHIVE_FUNCTION(write_add_filter_zstd);
  ARCHIVE_FUNCTION(write_set_bytes_in_last_block);
  ARCHIVE_FUNCTION(write_open);
  ARCHIVE_FUNCTION(write_header);
  ARCHIVE_FUNCTION(write_data);
  ARCHIVE_FUNCTION(write_close);
#undef ARCHIVE_FUNCTION
};

// A tar header holds its file's size, so each file is kept until the next entry begins.
class TarSink : public TreeSink {
 public:
  TarSink(const Libarchive& library, std::string_view root, int fd)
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
    TRY(Checked(library_.write_open(archive_.get(), this, nullptr, &TarSink::Emit, nullptr)));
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
    return AddEntry(full, AE_IFLNK | 0777, std::string(target));
  }

  Result<> Close() {
    TRY(EndFile());
    return Checked(library_.write_close(archive_.get()));
  }

 private:
  static la_ssize_t Emit(archive* /*archive*/, void* context, const void* data, size_t size) {
    auto& self = *static_cast<TarSink*>(context);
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
    return AddEntry(std::exchange(pending_path_, ""), AE_IFREG | 0644, std::exchange(pending_, ""));
  }

  Result<> AddParents(const std::string& path) {
    for (size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string::npos;) {
      const auto [directory, is_new] = directories_.insert(path.substr(0, slash));
      if (is_new) TRY(AddEntry(*directory, AE_IFDIR | 0755, ""));
    }
    return {};
  }

  Result<> AddEntry(const std::string& path, mode_t mode, const std::string& contents) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(library_.entry_new(),
                                                                         library_.entry_free);
    if (!entry) return FailErrno("cannot write the archive");
    const bool is_file = (mode & AE_IFMT) == AE_IFREG;
    library_.entry_set_pathname(entry.get(), path.c_str());
    library_.entry_set_mode(entry.get(), mode);
    library_.entry_set_size(entry.get(), is_file ? contents.size() : 0);
    if ((mode & AE_IFMT) == AE_IFLNK) library_.entry_set_symlink(entry.get(), contents.c_str());
    TRY(Checked(library_.write_header(archive_.get(), entry.get())));
    if (!is_file) return {};
    return Checked(library_.write_data(archive_.get(), contents.data(), contents.size()));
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

Result<> WriteTarZst(std::string_view root, const std::function<Result<>(TreeSink&)>& fill,
                     int fd) {
  static const Libarchive library;
  TRY(library.Check());
  TarSink sink(library, root, fd);
  TRY(sink.Open());
  TRY(fill(sink));
  return sink.Close();
}

}  // namespace unwindfs::exports
