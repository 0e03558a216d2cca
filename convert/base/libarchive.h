// libarchive brings libxml2 and ICU with it, which would add milliseconds to the start of every
// command and every conversion. So it is loaded when it is needed, and never unloaded.
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>

#include "convert/base/result.h"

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
  ARCHIVE_FUNCTION(entry_filetype);
  ARCHIVE_FUNCTION(entry_pathname);
  ARCHIVE_FUNCTION(entry_symlink);
  ARCHIVE_FUNCTION(entry_uname);
  ARCHIVE_FUNCTION(entry_set_mode);
  ARCHIVE_FUNCTION(entry_set_pathname);
  ARCHIVE_FUNCTION(entry_set_size);
  ARCHIVE_FUNCTION(entry_set_symlink);
  ARCHIVE_FUNCTION(read_new);
  ARCHIVE_FUNCTION(read_free);
  ARCHIVE_FUNCTION(read_support_filter_zstd);
  ARCHIVE_FUNCTION(read_support_format_tar);
  ARCHIVE_FUNCTION(read_open);
  ARCHIVE_FUNCTION(read_next_header);
  ARCHIVE_FUNCTION(read_data);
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

}  // namespace unwindfs
