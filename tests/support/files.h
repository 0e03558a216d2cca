// Files that a test makes and reads. Every function throws on failure.
#pragma once

#include <string>
#include <string_view>

#include "convert/base/unique_fd.h"

namespace unwindfs {

// A new directory, removed with all that it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

 private:
  std::string path_;
};

std::string ReadFile(const std::string& path);
std::string ReadFd(int fd);                        // From its start.
std::string ReadHexFile(const std::string& path);  // The bytes that its lines of digits spell.
// Makes the parent directories too.
void WriteFile(const std::string& path, std::string_view contents);
UniqueFd MemoryFileWith(std::string_view contents);

}  // namespace unwindfs
