// The names in the mount, and what each stands for.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "convert/export/packed_tree.h"
#include "fs/job/artifact.h"

namespace unwindfs::tree {

// One of the files, or packed directories, that the mount shows for each recording.
struct ViewFile {
  std::string_view name;  // Below .views/NAME/. Empty for the view under the recording's own name.
  std::string_view format = exports::kView;
  std::optional<sanitize::CallchainFilter> callchains;  // Unset: the mount's.
  bool anonymous = false;  // False: the mount's policy, which may be anonymous.

  bool IsTree() const { return exports::FormatNamed(format).is_tree(); }
  job::ArtifactSpec Spec(const sanitize::ViewOptions& mount) const;
};

const ViewFile& MainView();
// In .views/NAME/, but not listed. It is the whole view, and each open tries to improve on it.
const ViewFile& WarmFile();
// What .views/NAME/ holds, and the directory in it that holds the same under the anonymous policy.
std::span<const ViewFile> FilesOfARecording();
inline constexpr std::string_view kAnonymousName = "anonymous";

enum class Role {
  kMirror,     // /web
  kViews,      // /.views, /.views/web
  kRecording,  // /.views/web/run.data, /.views/web/run.data/anonymous
  kTree,       // /.views/web/run.data/symbols, and the directories in it
  kFile,       // /web/run.data, /.views/web/run.data/report.json, and the files in a tree
  kLink,       // In a tree.
};

struct Place {
  Role role = Role::kMirror;
  std::string path;                // In SOURCE.
  const ViewFile* file = nullptr;  // For the last three roles.
  std::string inner;               // The path within a tree, or within a recording's directory.

  bool operator==(const Place&) const = default;

  bool IsDirectory() const { return role != Role::kFile && role != Role::kLink; }
  bool IsOfARecording() const { return role != Role::kMirror && role != Role::kViews; }
  std::string PathInMount() const;
};

// Depends on the path alone. So it says nothing of SOURCE's inodes, survives a remount, and stays
// the same between a program's stat and its open, which cp and tar check.
uint64_t InodeNumber(std::string_view path_in_mount);

// A packed tree's directories are only implied by its paths.
// The file or link at `path`, in entries that are sorted by path. Null if there is none.
const exports::TreeEntry* FindTreeEntry(std::span<const exports::TreeEntry> entries,
                                        std::string_view path);

// What a directory holds. Empty if there is no such directory. The names borrow from `entries`.
std::map<std::string_view, Role> ListTreeDirectory(std::span<const exports::TreeEntry> entries,
                                                   std::string_view directory);

}  // namespace unwindfs::tree
