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
  uint64_t date_ns = 0;  // Its earliest known mtime, or 0.
  int unwinder = 0;      // The kUnwinderVersion that made the callchains.
  // It was stored for this very state of the file. If not, only the digest can tell whether it is
  // the same recording.
  bool is_current = false;
};

// The row for exactly this state of a recording.
std::optional<RowId> FindRecording(Connection& db, const RecordingId& id);
// Rows of the same owner and size that may be this recording's, each with other callchains. First
// comes its current row, then those with its fingerprint, best callchains first, then those of its
// inode or path, and last those from version 1, which have no fingerprint.
std::vector<RowId> FindCandidates(Connection& db, const RecordingId& id, const std::string& path,
                                  uint64_t fingerprint);
// `row`, and the rows of its owner's copies of the recording that have the same callchains.
std::vector<RowId> FindCopies(Connection& db, RowId row);

// Nothing if the callchains fail their checksum. Names that fail theirs are left out, and counted.
std::optional<StoredRecording> LoadRecording(Connection& db, RowId row, int& damaged_names);
// The same without the callchains, which are neither read nor checked.
StoredRecording LoadWithoutChains(Connection& db, RowId row, int& damaged_names);
std::vector<pipeline::BinaryUse> LoadBinaries(Connection& db, RowId row);

void InsertUnwinding(Connection& db, RowId row, const UnwindingRef& unwinding);
void InsertNames(Connection& db, RowId row, const symbols::StoredNames& names);
// Replaces an entry only if it is one of `before`, on which the new one has improved.
void AdvanceNames(Connection& db, RowId row, const symbols::StoredNames& before,
                  const symbols::StoredNames& names);

// These append the names of cached files, for the caller to remove after the commit.
void DeleteArtifacts(Connection& db, RowId row, std::vector<std::string>& files);
void DeleteRecording(Connection& db, RowId row, std::vector<std::string>& files);

}  // namespace unwindfs::index
