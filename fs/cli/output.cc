#include "fs/cli/output.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <vector>

#include "convert/base/file_io.h"
#include "convert/base/text.h"
#include "convert/export/formats.h"
#include "convert/export/packed_tree.h"
#include "fs/cli/input.h"

namespace unwindfs::cli {
namespace {

// Of formats that unwindfs does not write.
constexpr std::string_view kForeignEndings =
    ".zip .7z .rar .tar .tar.gz .tgz .txz .xz .bz2 .lz4 .png .jpg .jpeg .gif .webp .bmp .pdf .xlsx "
    ".docx .parquet .json .ndjson .jsonl .xml .yaml .yml .sqlite .db .jfr .cpuprofile .svgz .csv "
    ".tsv .md";

// The length of the longest of the endings that the name has, or 0.
size_t LongestEnding(std::string_view name, std::string_view endings) {
  const std::vector<std::string> words = absl::StrSplit(std::string(endings), ' ');
  size_t longest = 0;
  for (const std::string& ending : words) {
    if (name.ends_with(ending)) longest = std::max(longest, ending.size());
  }
  return longest;
}

size_t LongestEnding(std::string_view name, const exports::Format& format) {
  return std::max(LongestEnding(name, format.extension), LongestEnding(name, format.other_endings));
}

std::string Endings() {
  std::string text;
  std::string others;
  for (const exports::Format& format : exports::AllFormats()) {
    if (!format.is_option) continue;
    if (format.extension.empty()) {
      others += fmt::format("{}{}", others.empty() ? "" : ", ", format.name);
    } else {
      text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", format.extension, format.name);
    }
  }
  return fmt::format("the endings that choose a format are {}; --format also takes {}", text,
                     others);
}

std::string DirectoryOf(const std::string& path) {
  return std::filesystem::path(path).parent_path();
}

bool GiveName(int fd, const std::string& path) {
  return linkat(AT_FDCWD, PathOfDescriptor(fd).c_str(), AT_FDCWD, path.c_str(),
                AT_SYMLINK_FOLLOW) == 0;
}

// A file that replaces the only copy of a profile must also be on the disk first.
Result<> CopyAttributes(int from, int to) {
  const struct stat status = TRY(StatusOfFile(from));
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(std::max<ssize_t>(flistxattr(from, names.data(), names.size()), 0));
  std::string value(XATTR_SIZE_MAX, '\0');
  for (size_t at = 0; at < names.size(); at = names.find('\0', at) + 1) {
    const ssize_t size = fgetxattr(from, &names[at], value.data(), value.size());
    fchmod(to, status.st_mode | S_IWUSR);
    if (size >= 0) fsetxattr(to, &names[at], value.data(), size, 0);
  }
  const std::array<timespec, 2> times = {status.st_atim, status.st_mtim};
  if (fchmod(to, status.st_mode) != 0 || futimens(to, times.data()) != 0 ||
      (fchown(to, status.st_uid, status.st_gid) != 0 && errno != EPERM) || fsync(to) != 0) {
    return FailErrno("cannot write");
  }
  return {};
}

}  // namespace

Result<Output> Output::Prepare(const std::string& path, const exports::Format& format) {
  const bool is_tree = format.is_tree();
  Output output;
  output.name_ = path;
  output.is_tree_ = is_tree;
  output.is_rows_ = format.name == exports::kRows;
  std::error_code error;
  output.path_ = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  if (error) output.path_ = path;
  while (is_tree && output.path_.size() > 1 && output.path_.ends_with('/')) output.path_.pop_back();
  const Result<> prepared = is_tree ? output.PrepareTree() : output.PrepareFile();
  if (!prepared) return InContext(path == "-" ? "stdout" : path, prepared.error());
  if (format.is_binary && output.stream_ && isatty(output.stream_.get()) != 0) {
    return Fail("this format is binary, and the output is a terminal: redirect it, or name a file");
  }
  return output;
}

Result<> Output::PrepareFile() {
  const bool is_stdout = name_ == "-" || name_ == "/dev/stdout";
  struct stat status {};
  if ((is_stdout ? fstat(STDOUT_FILENO, &status) : stat(name_.c_str(), &status)) == 0) {
    if (S_ISDIR(status.st_mode)) return Fail("this is a directory: name a file");
    if (is_stdout || !S_ISREG(status.st_mode)) {
      stream_.Reset(is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(name_.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
      if (!stream_) return FailErrno("cannot open it");
      is_pipe_ = lseek(stream_.get(), 0, SEEK_CUR) < 0;
      return {};
    }
    replaced_mode_ = status.st_mode & 0777;
  } else if (errno != ENOENT || name_.ends_with('/')) {
    return FailErrno("cannot create it");
  }
  unnamed_.Reset(open(DirectoryOf(path_).c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666));
  if (!unnamed_ && errno != EOPNOTSUPP) return FailErrno("cannot create it");
  return {};
}

Result<> Output::PrepareTree() {
  std::error_code error;
  if (std::filesystem::exists(path_, error) &&
      !(std::filesystem::is_directory(path_, error) && std::filesystem::is_empty(path_, error))) {
    return Fail("this exists, and is not an empty directory: remove it, or choose another name");
  }
  if (access(DirectoryOf(path_).c_str(), W_OK | X_OK) != 0) return FailErrno("cannot create it");
  return {};
}

Result<index::CachedFile> Output::NewFile() const {
  if (is_rows_ && !unnamed_) {
    if (stream_) return index::CachedFile{.fd = Duplicate(stream_.get())};
    UniqueFd file(open("/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
    if (file) return index::CachedFile{.fd = std::move(file)};
  }
  return index::CachedFile{.fd = unnamed_ ? Duplicate(unnamed_.get()) : TRY(CreateMemoryFile())};
}

void Output::TakeAttributesOf(int fd) { model_ = Duplicate(fd); }

Result<> Output::Commit(const index::CachedFile& product) {
  Result<> committed;
  if (stream_) {
    committed = CopyRange(product.fd.get(), 0, product.size, stream_.get());
  } else {
    // So that Ctrl-C cannot leave the temporary name behind.
    sigset_t held;
    sigset_t before;
    sigemptyset(&held);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) sigaddset(&held, number);
    pthread_sigmask(SIG_BLOCK, &held, &before);
    const std::string temporary =
        fmt::format("{}/.unwindfs-{}-{:x}", DirectoryOf(path_), getpid(),
                    std::chrono::steady_clock::now().time_since_epoch().count());
    committed = is_tree_ ? CommitTree(product, temporary) : CommitFile(product, temporary);
    std::error_code ignored;
    if (!committed) std::filesystem::remove_all(temporary, ignored);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  return committed ? committed : InContext(name_ == "-" ? "stdout" : name_, committed.error());
}

Result<> Output::CommitFile(const index::CachedFile& product, const std::string& temporary) {
  if (unnamed_) {
    if (replaced_mode_) fchmod(unnamed_.get(), *replaced_mode_);
    if (model_) TRY(CopyAttributes(model_.get(), unnamed_.get()));
    if (GiveName(unnamed_.get(), path_)) return {};
    if (errno != EEXIST || !GiveName(unnamed_.get(), temporary)) {
      return FailErrno("cannot create it");
    }
  } else {
    UniqueFd file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                       replaced_mode_.value_or(0666)));
    if (!file) return FailErrno("cannot create it");
    TRY(CopyRange(product.fd.get(), 0, product.size, file.get()));
    if (model_) TRY(CopyAttributes(model_.get(), file.get()));
    if (close(file.Release()) != 0) return FailErrno("cannot write");  // As NFS reports it.
  }
  if (rename(temporary.c_str(), path_.c_str()) != 0) return FailErrno("cannot replace it");
  return {};
}

Result<> Output::CommitTree(const index::CachedFile& product, const std::string& temporary) {
  if (mkdir(temporary.c_str(), 0777) != 0) return FailErrno("cannot create it");
  const UniqueFd directory(open(temporary.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  TRY(exports::UnpackTree(product.fd.get(), directory.get()));
  if (rename(temporary.c_str(), path_.c_str()) != 0) return FailErrno("cannot create it");
  return {};
}

Result<> CheckIsNoInput(const std::string& output, const query::Query& query,
                        const std::string& bundle) {
  struct stat target {};
  if ((output == "-" ? fstat(STDOUT_FILENO, &target) : stat(output.c_str(), &target)) != 0 ||
      !S_ISREG(target.st_mode)) {
    return {};
  }
  const auto is_target = [&target](const UniqueFd& fd) {
    struct stat status {};
    return fstat(fd.get(), &status) == 0 && status.st_dev == target.st_dev &&
           status.st_ino == target.st_ino;
  };
  for (const query::Input& input : query.inputs) {
    // Opening a pipe, or a file of a mount, has effects.
    if (input.modified_ns == 0 || input.is_in_mount) continue;
    const Result<perf::RecordingFiles> files = OpenInput(input.name, input.is_base ? "" : bundle);
    if (files && (is_target(files->main) || is_target(files->bundle) ||
                  is_target(files->kallsyms) || std::ranges::any_of(files->parts, is_target))) {
      return Fail("{}: this is an input, which is never overwritten",
                  output == "-" ? "stdout" : output);
    }
  }
  return {};
}

Result<std::string_view> FormatForOutput(const std::string& output, std::string_view named) {
  // The dot makes "symbols.tar.zst" a bundle too.
  const std::string name = "." + absl::AsciiStrToLower(std::string(BaseName(output)));
  if (name.rfind('.') == 0) return named.empty() ? exports::kView : named;
  // The longest ending that is known says what the name means.
  size_t longest = LongestEnding(name, kForeignEndings);
  size_t longest_extension = 0;
  std::string_view format = exports::kView;
  for (const exports::Format& row : exports::AllFormats()) {
    longest = std::max(longest, LongestEnding(name, row));
    if (LongestEnding(name, row.extension) <= longest_extension) continue;
    longest_extension = row.extension.size();
    format = row.name;
  }
  if (!named.empty()) format = named;
  if (LongestEnding(name, exports::FormatNamed(format)) == longest) return format;
  return Fail("{} is no name for the format {}: {}", output, format, Endings());
}

}  // namespace unwindfs::cli
