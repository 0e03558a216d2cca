// What an archived view says of its recording, in an extended attribute. Views from version 1 have
// none, nor do those that were copied without it or lie on a filesystem that has no attributes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "convert/profile/outline.h"

namespace unwindfs::tree {

struct ArchiveMark {
  std::optional<profile::Outline> outline;  // Release 1.1 had a hash of the recording in its place.
  uid_t owner = 0;                          // The recording's.
  std::string source;  // The SourceTag of the mount that archived it, or empty.
};

std::optional<ArchiveMark> ReadArchiveMark(int view_fd);
void WriteArchiveMark(int view_fd, const ArchiveMark& mark);  // Where that is possible.

// Whose recording it was: by the view's mark, or else its ACL, or else its owner.
uid_t OwnerOfArchivedView(int view_fd);

// Tells SOURCEs apart, by their host's name and their path.
std::string SourceTag(std::string_view source_root);
// The name of the link that leads a SOURCE to its own profile, once another has taken `view_name`.
std::string OwnLinkName(std::string_view source_tag, std::string_view view_name);

}  // namespace unwindfs::tree
