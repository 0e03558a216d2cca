// libarchive brings libxml2 and ICU with it, which would add milliseconds to the start of every
// command and every conversion. So it is loaded when it is needed, and never unloaded.
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>

#include "convert/base/result.h"

// Those that are used, less their prefix.
// clang-format off
#define UNWINDFS_ARCHIVE_FUNCTIONS(X) \
  X(error_string) X(entry_new) X(entry_free) X(entry_filetype) X(entry_pathname) \
  X(entry_symlink) X(entry_uname) X(entry_set_mode) X(entry_set_pathname) X(entry_set_size) \
  X(entry_set_symlink) X(read_new) X(read_free) X(read_support_filter_zstd) \
  X(read_support_format_tar) X(read_open) X(read_next_header) X(read_data) X(write_new) \
  X(write_free) X(write_set_format_gnutar) X(write_add_filter_zstd) \
  X(write_set_bytes_in_last_block) X(write_open) X(write_header) X(write_data) X(write_close)
// clang-format on

namespace unwindfs {

class Libarchive {
  void* handle_ = dlopen("libarchive.so.13", RTLD_LAZY | RTLD_LOCAL);
  bool is_complete_ = handle_ != nullptr;

  void* Find(const char* name) {
    void* function = is_complete_ ? dlsym(handle_, name) : nullptr;
    is_complete_ = function != nullptr;
    return function;
  }

 public:
  static Result<const Libarchive*> Load() {
    static const Libarchive library;
    if (library.is_complete_) return &library;
    return FailWith(ENOENT, "cannot load libarchive.so.13: install libarchive13");
  }

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here.
#define ARCHIVE_FUNCTION(name)     \
  decltype(&archive_##name) name = \
      reinterpret_cast<decltype(&archive_##name)>(Find("archive_" #name));
  // NOLINTEND(bugprone-macro-parentheses)
  UNWINDFS_ARCHIVE_FUNCTIONS(ARCHIVE_FUNCTION)
#undef ARCHIVE_FUNCTION
};

}  // namespace unwindfs
