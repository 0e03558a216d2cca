// The rows that hold what unwinding a recording found. Each function is part of a transaction.
#pragma once

#include <optional>
#include <vector>

#include "convert/symbols/stored_names.h"
#include "index/recording_id.h"
#include "index/sqlite.h"
#include "index/unwinding_codec.h"

namespace unwindfs::index {

enum class RowId : int64_t {};
constexpr int64_t Raw(RowId row) { return static_cast<int64_t>(row); }

struct StoredRecording {
  pipeline::Unwinding unwinding;
  uint64_t checksum = 0;
  symbols::StoredNames names;
  bool names_resolved = false;
  // It was stored for this very state of the file. If not, only the digest can tell whether it is
  // the same recording.
  bool is_current = false;
};

// The row for exactly this state of a recording.
std::optional<RowId> FindRecording(Connection& db, const RecordingId& id);
// Rows of the same owner and size that may be this recording's, likeliest first: that of its inode,
// then the latest of its path, which serves a restored file and a renumbered device.
std::vector<RowId> FindCandidates(Connection& db, const RecordingId& id, const std::string& path);

// Nothing if the callchains fail their checksum. Names that fail theirs are left out, and counted.
std::optional<StoredRecording> LoadRecording(Connection& db, RowId row, int& damaged_names);
// The same without the callchains, which are neither read nor checked.
StoredRecording LoadWithoutChains(Connection& db, RowId row, int& damaged_names);
std::vector<pipeline::BinaryUse> LoadBinaries(Connection& db, RowId row);

struct NewRecording {
  RecordingId id;
  std::string path;
  RecordingRoot root;
  uint64_t samples = 0;
  uint64_t checksum = 0;  // Of the unwinding.
};
RowId InsertRecording(Connection& db, const NewRecording& recording, const UnwindingRef& unwinding);
void InsertNames(Connection& db, RowId row, const symbols::StoredNames& names);
// Appends the names of its cached files, for the caller to remove after the commit.
void DeleteRecording(Connection& db, RowId row, std::vector<std::string>& files);

}  // namespace unwindfs::index
