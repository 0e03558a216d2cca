#include "tests/support/files.h"

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>

#include "convert/base/file_io.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

UniqueFd OpenOrDie(const std::string& path, int flags) {
  UniqueFd fd(open(path.c_str(), flags | O_CLOEXEC, 0644));
  if (!fd) OrDie(Result<>(FailErrno("cannot open {}", path)));
  return fd;
}

}  // namespace

TempDir::TempDir() : path_(std::filesystem::temp_directory_path() / "unwindfs-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) OrDie(Result<>(FailErrno("cannot create {}", path_)));
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ReadFile(const std::string& path) {
  return OrDie(ReadToEnd(OpenOrDie(path, O_RDONLY).get(), SIZE_MAX));
}

std::string ReadHexFile(const std::string& path) {
  std::string hex = ReadFile(path);
  std::erase(hex, '\n');
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  }
  return bytes;
}

std::string ReadFd(int fd) {
  lseek(fd, 0, SEEK_SET);
  return OrDie(ReadToEnd(fd, SIZE_MAX));
}

void WriteFile(const std::string& path, std::string_view contents) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  OrDie(WriteAll(OpenOrDie(path, O_WRONLY | O_CREAT | O_TRUNC).get(), AsBytes(contents)));
}

UniqueFd MemoryFileWith(std::string_view contents) {
  UniqueFd fd = OrDie(CreateMemoryFile());
  OrDie(WriteAllAt(fd.get(), AsBytes(contents), 0));
  return fd;
}

}  // namespace unwindfs
