#include "index/schema.h"

#include <array>
#include <set>

namespace unwindfs::index {
namespace {

constexpr int64_t kApplicationId = 0x756e7766;  // "unwf"

// docs/index.md explains each column.
constexpr std::array<const char*, 3> kSchemaSteps = {R"(
CREATE TABLE recordings (
  id INTEGER PRIMARY KEY,
  device INTEGER NOT NULL, inode INTEGER NOT NULL, owner INTEGER NOT NULL,
  size INTEGER NOT NULL, ctime_ns INTEGER NOT NULL,
  path TEXT NOT NULL, root TEXT NOT NULL, root_stamp INTEGER NOT NULL, missing_since_ns INTEGER,
  samples INTEGER NOT NULL, digest BLOB NOT NULL, checksum INTEGER NOT NULL,
  names_resolved INTEGER NOT NULL DEFAULT 0,
  UNIQUE (device, inode, owner));
CREATE INDEX recordings_by_path ON recordings (path);
CREATE TABLE callchains (
  recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
  batch INTEGER NOT NULL, data BLOB NOT NULL,
  PRIMARY KEY (recording, batch));
CREATE TABLE sample_chains (
  recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
  file INTEGER NOT NULL, batch INTEGER NOT NULL, data BLOB NOT NULL,
  PRIMARY KEY (recording, file, batch));
CREATE TABLE binaries (
  recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
  position INTEGER NOT NULL, path TEXT NOT NULL, recorded_build_id TEXT NOT NULL,
  major INTEGER NOT NULL, minor INTEGER NOT NULL, inode INTEGER NOT NULL,
  generation INTEGER NOT NULL,
  status INTEGER NOT NULL, build_id TEXT NOT NULL, found_path TEXT NOT NULL,
  PRIMARY KEY (recording, position)) WITHOUT ROWID;
CREATE INDEX binaries_by_build_id ON binaries (build_id);
CREATE TABLE names (
  recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
  key BLOB NOT NULL, checksum INTEGER NOT NULL, data BLOB NOT NULL,
  PRIMARY KEY (recording, key));
CREATE TABLE artifacts (
  recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
  key TEXT NOT NULL, size INTEGER NOT NULL, checksum INTEGER NOT NULL,
  file TEXT, stamp INTEGER NOT NULL, used_ns INTEGER NOT NULL,
  PRIMARY KEY (recording, key)) WITHOUT ROWID;
CREATE INDEX artifacts_by_file ON artifacts (file, size, used_ns) WHERE file IS NOT NULL;
CREATE TABLE failures (
  device INTEGER NOT NULL, inode INTEGER NOT NULL, key TEXT NOT NULL,
  size INTEGER NOT NULL, ctime_ns INTEGER NOT NULL, path TEXT NOT NULL, message TEXT NOT NULL,
  PRIMARY KEY (device, inode, key)) WITHOUT ROWID;
)",
                                                     R"(
ALTER TABLE recordings ADD COLUMN fingerprint INTEGER;
ALTER TABLE recordings ADD COLUMN unwinder INTEGER NOT NULL DEFAULT 1;
ALTER TABLE recordings ADD COLUMN named_ns INTEGER NOT NULL DEFAULT 0;
CREATE INDEX recordings_by_size ON recordings (size, owner);
CREATE INDEX recordings_by_named_ns ON recordings (named_ns);
ALTER TABLE artifacts ADD COLUMN has_names INTEGER NOT NULL DEFAULT 1;
ALTER TABLE artifacts ADD COLUMN lost_samples INTEGER NOT NULL DEFAULT 0;
CREATE TABLE archived (
  recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
  archive TEXT NOT NULL, content TEXT NOT NULL, path TEXT NOT NULL, view TEXT NOT NULL,
  named_ns INTEGER NOT NULL,
  PRIMARY KEY (recording, archive)) WITHOUT ROWID;
)",
                                                     R"(
ALTER TABLE recordings ADD COLUMN date_ns INTEGER NOT NULL DEFAULT 0;
ALTER TABLE recordings ADD COLUMN archive_ctime_ns INTEGER NOT NULL DEFAULT 0;
ALTER TABLE recordings ADD COLUMN lacks_jit_names INTEGER NOT NULL DEFAULT 0;
DELETE FROM names WHERE substr(key, 1, 6) = CAST('notes ' AS BLOB);
DELETE FROM artifacts;
ALTER TABLE artifacts DROP COLUMN has_names;
ALTER TABLE artifacts ADD COLUMN is_input INTEGER NOT NULL DEFAULT 0;
ALTER TABLE archived DROP COLUMN content;
CREATE TABLE sums (
  directory TEXT NOT NULL, start_ns INTEGER NOT NULL, length_ns INTEGER NOT NULL,
  event TEXT NOT NULL, key INTEGER NOT NULL, path TEXT NOT NULL,
  file TEXT NOT NULL, size INTEGER NOT NULL, checksum INTEGER NOT NULL, stamp INTEGER NOT NULL,
  used_ns INTEGER NOT NULL,
  PRIMARY KEY (directory, start_ns, length_ns, event)) WITHOUT ROWID;
CREATE INDEX sums_by_file ON sums (file, size, used_ns);
CREATE VIEW files AS
  SELECT file, size, checksum, stamp, used_ns, 0 AS is_sum FROM artifacts WHERE file IS NOT NULL
  UNION ALL SELECT file, size, checksum, stamp, used_ns, 1 FROM sums;
)"};

}  // namespace

SchemaSteps CurrentSchema() { return kSchemaSteps; }

Result<> CheckSchemaIsKnown(Connection& connection, SchemaSteps steps) {
  const int64_t version = connection.Number("PRAGMA user_version");
  const int64_t application = connection.Number("PRAGMA application_id");
  TRY(connection.status());
  if (version > std::ssize(steps)) {
    return Fail(
        "the index was made by a newer unwindfs (schema {}, and this one knows {}): upgrade, or "
        "choose another cache directory",
        version, steps.size());
  }
  if (application == kApplicationId && version > 0) return {};
  if (version == 0 && connection.Number("SELECT count(*) FROM sqlite_schema") == 0) {
    return connection.status();
  }
  return Fail("index.db is another program's database: choose another cache directory");
}

Result<> Migrate(Connection& connection, SchemaSteps steps) {
  const int64_t version = connection.Number("PRAGMA user_version");
  if (version == std::ssize(steps)) return connection.status();
  if (version == 0) {
    // Larger pages take megabytes of callchains in fewer system calls. With no rollback journal,
    // the change of mode is one write.
    connection.RunScript(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA auto_vacuum = INCREMENTAL;"
        "PRAGMA journal_mode = WAL");
  }
  connection.RunScript("BEGIN IMMEDIATE");
  for (const char* step : steps.subspan(version)) connection.RunScript(step);
  connection.RunScript(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT",
                                   kApplicationId, steps.size()));
  return connection.status();
}

int64_t SalvageRecordings(Connection& connection, const std::string& damaged_path) {
  connection.Run("ATTACH ? AS damaged", damaged_path);
  std::set<int64_t> ids;
  std::string columns;  // An earlier version has fewer.
  if (connection.Number("PRAGMA damaged.user_version") <= std::ssize(kSchemaSteps)) {
    constexpr std::string_view kShared =
        "SELECT group_concat(name) FROM pragma_table_info('recordings', 'damaged')"
        " WHERE name IN (SELECT name FROM pragma_table_info('recordings', 'main'))";
    columns = connection.Query(kShared).First(FirstText).value_or("");
    // From both ends, so that a bad page in the middle costs only its own rows.
    for (const char* order : {"ASC", "DESC"}) {
      Rows rows =
          connection.Query(fmt::format("SELECT id FROM damaged.recordings ORDER BY id {}", order));
      while (rows.Next()) ids.insert(rows.Int(0));
      connection.Reset();
    }
  }
  int64_t saved = 0;
  for (const int64_t id : ids) {
    connection.Run("BEGIN");
    connection.Run(
        fmt::format(
            "INSERT INTO main.recordings ({0}) SELECT {0} FROM damaged.recordings WHERE id = ?",
            columns),
        id);
    const auto copy = [&](const char* table) {
      connection.Run(
          fmt::format("INSERT INTO main.{0} SELECT * FROM damaged.{0} WHERE recording = ?", table),
          id);
    };
    for (const char* table : {"callchains", "sample_chains", "binaries"}) copy(table);
    connection.Run("COMMIT");
    if (connection.ok()) ++saved;
    copy("names");  // Apart, since callchains are worth having without them.
    connection.Reset();
  }
  connection.Reset();
  connection.RunScript("DETACH damaged");
  connection.Reset();
  return saved;
}

}  // namespace unwindfs::index
