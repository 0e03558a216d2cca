#include "index/recording_rows.h"

#include <algorithm>
#include <set>

#include "index/checksum.h"

namespace unwindfs::index {
namespace {

// SQLite copies each row once on its way in. This much stays in the CPU's cache.
constexpr size_t kBatchBytes = size_t{112} << 10;

// Even empty bytes make one batch.
template <typename Insert>
void ForEachBatch(Bytes bytes, Insert insert) {
  int64_t batch = 0;
  do {
    const size_t size = std::min(bytes.size(), kBatchBytes);
    insert(batch++, bytes.first(size));
    bytes = bytes.subspan(size);
  } while (!bytes.empty());
}

uint64_t NameChecksum(Bytes key, Bytes data) { return Checksum(data, Checksum(key)); }

void LoadChains(Connection& db, RowId row, pipeline::Unwinding& unwinding) {
  unwinding.chains.reserve(
      db.Number("SELECT sum(length(data)) FROM callchains WHERE recording = ?", Raw(row)));
  Rows chains =
      db.Query("SELECT data FROM callchains WHERE recording = ? ORDER BY batch", Raw(row));
  while (chains.Next()) {
    const Bytes data = chains.Data(0);
    unwinding.chains.insert(unwinding.chains.end(), data.begin(), data.end());
  }
  Rows samples = db.Query(
      "SELECT batch, data FROM sample_chains WHERE recording = ? ORDER BY file, batch", Raw(row));
  while (samples.Next()) {
    auto& files = unwinding.sample_chains;
    if (samples.Int(0) == 0 || files.empty()) files.emplace_back();
    const Bytes data = samples.Data(1);
    const size_t count = data.size() / 4;
    if (count == 0) continue;
    files.back().resize(files.back().size() + count);
    std::memcpy(&files.back()[files.back().size() - count], data.data(), count * 4);
  }
}

}  // namespace

std::optional<RowId> FindRecording(Connection& db, const RecordingId& id) {
  Rows rows = db.Query(
      "SELECT id FROM recordings"
      " WHERE device = ? AND inode = ? AND owner = ? AND size = ? AND ctime_ns = ?",
      id.device, id.inode, id.owner, id.size, id.ctime_ns);
  return rows.Next() ? std::optional(RowId{rows.Int(0)}) : std::nullopt;
}

std::vector<RowId> FindCandidates(Connection& db, const RecordingId& id, const std::string& path,
                                  uint64_t fingerprint) {
  constexpr size_t kMaxCandidates = 8;  // Each wrong one can cost a pass over the recording.
  Rows rows = db.Query(
      "SELECT id, checksum, device = ?1 AND inode = ?2 AS is_inode, path = ?3 AS is_path"
      " FROM recordings WHERE owner = ?4 AND size = ?5"
      " AND (is_inode OR is_path OR fingerprint = ?6 OR fingerprint IS NULL)"
      " ORDER BY (is_inode AND ctime_ns = ?7) DESC, fingerprint IS ?6 DESC, is_inode DESC,"
      " is_path DESC, (SELECT count(*) FROM binaries WHERE recording = id AND status IN (?8, ?9)),"
      " unwinder DESC, id DESC",
      id.device, id.inode, path, id.owner, id.size, fingerprint, id.ctime_ns,
      static_cast<int>(BinaryStatus::kMissing), static_cast<int>(BinaryStatus::kChanged));
  std::vector<RowId> candidates;
  std::set<uint64_t> checksums;
  while (candidates.size() < kMaxCandidates && rows.Next()) {
    if (checksums.insert(rows.Uint(1)).second) candidates.push_back(RowId{rows.Int(0)});
  }
  return candidates;
}

std::vector<RowId> FindCopies(Connection& db, RowId row) {
  Rows rows = db.Query(
      "SELECT copy.id FROM recordings own JOIN recordings copy USING (size, owner, checksum)"
      " WHERE own.id = ?",
      Raw(row));
  return rows.All([](const Rows& copy) { return RowId{copy.Int(0)}; });
}

std::vector<pipeline::BinaryUse> LoadBinaries(Connection& db, RowId row) {
  Rows rows = db.Query(
      "SELECT path, recorded_build_id, major, minor, inode, generation, status, build_id,"
      " found_path FROM binaries WHERE recording = ? ORDER BY position",
      Raw(row));
  const auto build_id = [&rows](int column) {
    return BuildId::FromHex(rows.Text(column)).value_or(BuildId());
  };
  return rows.All([&](const Rows&) -> pipeline::BinaryUse {
    return {.identity = {.path = rows.Text(0),
                         .build_id = build_id(1),
                         .major = static_cast<uint32_t>(rows.Int(2)),
                         .minor = static_cast<uint32_t>(rows.Int(3)),
                         .inode = rows.Uint(4),
                         .generation = rows.Uint(5)},
            .verdict = {.status = static_cast<BinaryStatus>(rows.Int(6)),
                        .build_id = build_id(7),
                        .found_path = rows.Text(8)}};
  });
}

StoredRecording LoadWithoutChains(Connection& db, RowId row, int& damaged_names) {
  Rows head = db.Query(
      "SELECT digest, checksum, names_resolved, date_ns, unwinder FROM recordings WHERE id = ?",
      Raw(row));
  if (!head.Next()) return {};
  Cursor digest(head.Data(0));
  StoredRecording stored{.unwinding = {.digest = {digest.U64(), digest.U64()}},
                         .checksum = head.Uint(1),
                         .names_resolved = head.Int(2) != 0,
                         .date_ns = head.Uint(3),
                         .unwinder = static_cast<int>(head.Int(4))};

  Rows names = db.Query("SELECT key, checksum, data FROM names WHERE recording = ?", Raw(row));
  while (names.Next()) {
    const Bytes data = names.Data(2);
    if (NameChecksum(names.Data(0), data) == names.Uint(1)) {
      stored.names.emplace(names.Text(0), Blob(data.begin(), data.end()));
    } else {
      ++damaged_names;
      stored.names_resolved = false;
    }
  }
  return stored;
}

std::optional<StoredRecording> LoadRecording(Connection& db, RowId row, int& damaged_names) {
  StoredRecording stored = LoadWithoutChains(db, row, damaged_names);
  LoadChains(db, row, stored.unwinding);
  stored.unwinding.binaries = LoadBinaries(db, row);
  if (UnwindingRef::To(stored.unwinding).Checksum() != stored.checksum) return std::nullopt;
  return stored;
}

void InsertUnwinding(Connection& db, RowId row, const UnwindingRef& unwinding) {
  ForEachBatch(unwinding.chains, [&](int64_t batch, Bytes data) {
    db.Run("INSERT INTO callchains VALUES (?, ?, ?)", Raw(row), batch, data);
  });
  for (size_t file = 0; file < unwinding.sample_chains.size(); ++file) {
    ForEachBatch(unwinding.sample_chains[file], [&](int64_t batch, Bytes data) {
      db.Run("INSERT INTO sample_chains VALUES (?, ?, ?, ?)", Raw(row), file, batch, data);
    });
  }
  int64_t position = 0;
  for (const auto& [identity, verdict] : unwinding.binaries) {
    db.Run("INSERT INTO binaries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", Raw(row), position++,
           identity.path, identity.build_id.Hex(), identity.major, identity.minor, identity.inode,
           identity.generation, static_cast<int>(verdict.status), verdict.build_id.Hex(),
           verdict.found_path);
  }
}

void InsertNames(Connection& db, RowId row, const symbols::StoredNames& names) {
  for (const auto& [key, data] : names) {
    db.Run("INSERT OR REPLACE INTO names VALUES (?, ?, ?, ?)", Raw(row), AsBytes(key),
           NameChecksum(AsBytes(key), data), Bytes(data));
  }
}

void AdvanceNames(Connection& db, RowId row, const symbols::StoredNames& before,
                  const symbols::StoredNames& names) {
  for (const auto& [key, data] : names) {
    const auto earlier = before.find(key);
    db.Run(
        "INSERT INTO names VALUES (?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET checksum = excluded.checksum, data = excluded.data"
        " WHERE checksum = ?",
        Raw(row), AsBytes(key), NameChecksum(AsBytes(key), data), Bytes(data),
        earlier != before.end() ? NameChecksum(AsBytes(key), earlier->second) : 0);
  }
}

void DeleteArtifacts(Connection& db, RowId row, std::vector<std::string>& files) {
  Rows rows = db.Query("DELETE FROM artifacts WHERE recording = ? RETURNING file", Raw(row));
  while (rows.Next()) {
    if (!rows.IsNull(0)) files.push_back(rows.Text(0));
  }
}

void DeleteRecording(Connection& db, RowId row, std::vector<std::string>& files) {
  DeleteArtifacts(db, row, files);
  db.Run("DELETE FROM recordings WHERE id = ?", Raw(row));
}

}  // namespace unwindfs::index
