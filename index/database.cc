#include "index/database.h"

#include <sys/stat.h>

#include <cstdio>
#include <ctime>

#include "convert/base/log.h"
#include "index/schema.h"

namespace unwindfs::index {
namespace {

constexpr size_t kMaxConnections = 6;

struct stat StatOrZero(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) status = {};
  return status;
}

// SQLite then waits for the disk only at a checkpoint and when it starts the log again. Without
// those waits, a power cut could replay part of an old log over newer pages.
constexpr const char* kSyncAtCheckpoints = "PRAGMA synchronous = NORMAL";

}  // namespace

Result<> Database::Write(const Transaction& body) {
  const std::lock_guard lock(write_mutex_);
  return Transact("BEGIN IMMEDIATE", body);
}

Result<> Database::Transact(const char* begin, const Transaction& body) {
  return WithConnection([&](PooledConnection& pooled) -> Result<> {
    Connection& connection = *pooled.connection;
    connection.Run(begin);
    // A newer release may have migrated the index since it was opened.
    if (connection.Number("PRAGMA user_version") != std::ssize(CurrentSchema())) {
      TRY(CheckSchemaIsKnown(connection, CurrentSchema()));
    }
    body(connection);
    connection.Run("COMMIT");
    return connection.status();
  });
}

Result<> Database::WithConnection(const std::function<Result<>(PooledConnection&)>& use) {
  PooledConnection pooled;
  {
    std::unique_lock lock(pool_mutex_);
    pool_changed_.wait(lock, [this] { return busy_ < kMaxConnections; });
    ++busy_;
    if (!idle_.empty()) {
      pooled = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  Result<> result = Connect(pooled).and_then([&] { return use(pooled); });
  if (!result && pooled.connection && pooled.connection->damaged()) {
    result = Recover(pooled, result.error().message).and_then([&] { return use(pooled); });
  }
  if (!result) pooled = {};
  const std::lock_guard lock(pool_mutex_);
  if (pooled.connection) idle_.push_back(std::move(pooled));
  --busy_;
  pool_changed_.notify_one();
  return result;
}

ino_t Database::CurrentInode() const { return StatOrZero(directory_ / "index.db").st_ino; }

Result<> Database::Connect(PooledConnection& pooled) {
  if (pooled.connection && pooled.inode == CurrentInode()) return {};
  pooled = {};
  const UniqueFd lock = TRY(directory_.LockIndex());
  return ConnectLocked(pooled);
}

Result<> Database::ConnectLocked(PooledConnection& pooled) {
  const std::string path = directory_ / "index.db";
  const bool is_new = StatOrZero(path).st_size == 0;
  const bool had_log = StatOrZero(path + "-wal").st_ino != 0;
  if (CurrentInode() == 0) {
    // These would be those of a deleted index, which another process may still have open.
    for (const char* suffix : {"-wal", "-shm"}) unlink((path + suffix).c_str());
    if (!directory_.MakeFile("index.db")) return FailErrno("cannot create the index");
  }
  pooled = {.connection = std::make_unique<Connection>(path), .inode = CurrentInode()};
  Connection& connection = *pooled.connection;
  if (Result<> known = CheckSchemaIsKnown(connection, CurrentSchema()); !known) {
    // Reading made an empty log, which should not stay beside a database that is refused.
    connection.SetCheckpointOnClose(!had_log && connection.ok());
    return known;
  }
  // A new index has no old log to fear. The small page cache makes large blobs reuse memory.
  connection.RunScript(is_new ? "PRAGMA synchronous = OFF" : kSyncAtCheckpoints);
  connection.RunScript(
      "PRAGMA foreign_keys = ON; PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 0;"
      "PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY; PRAGMA cache_size = 48");
  TRY(Migrate(connection, CurrentSchema()));
  // Its log has now begun, so this costs nothing until the next one begins.
  if (is_new) connection.RunScript(kSyncAtCheckpoints);
  return connection.status();
}

Result<> Database::Recover(PooledConnection& pooled, const std::string& cause) {
  pooled.connection->Reset();
  const UniqueFd lock = TRY(directory_.LockIndex());
  // Compared while the file is still open, so that its inode cannot have been used again.
  const bool already_replaced = pooled.inode != CurrentInode();
  pooled = {};
  if (already_replaced) return ConnectLocked(pooled);

  std::string aside;
  for (time_t number = time(nullptr); aside.empty() || StatOrZero(aside).st_ino != 0; ++number) {
    aside = directory_ / fmt::format("damaged/index-{}.db", number);
  }
  const std::string path = directory_ / "index.db";
  if (!directory_.MakeSubdirectory("damaged") || rename(path.c_str(), aside.c_str()) != 0) {
    return FailErrno("cannot set the damaged index aside");
  }
  rename((path + "-wal").c_str(), (aside + "-wal").c_str());
  rename((path + "-shm").c_str(), (aside + "-shm").c_str());
  ++recoveries_;
  TRY(ConnectLocked(pooled));
  const int64_t saved = SalvageRecordings(*pooled.connection, aside);
  Log(LogLevel::kWarning,
      "the index is damaged ({}): set aside as {}, and rebuilt with the callchains of {} "
      "recordings",
      cause, aside, saved);
  return {};
}

// Up to SQLite 3.51.2, a checkpoint can lose pages if another connection starts the log again
// meanwhile. A passive one takes no write lock, and the other modes go on without it when it is
// busy, so a second connection holds it, against other processes too.
Result<> Database::Checkpoint() {
  Result<> copied;
  TRY(Write([&](Connection& holder) {
    if (!holder.ok()) return;
    copied = WithConnection([](PooledConnection& pooled) {
      pooled.connection->RunScript(kSyncAtCheckpoints);
      pooled.connection->Checkpoint();
      return pooled.connection->status();
    });
  }));
  if (!copied) return copied;
  // The first write after a checkpoint starts the log again and waits for the disk. Be that write.
  return Write([](Connection& connection) {
    connection.RunScript(fmt::format("PRAGMA user_version = {}", CurrentSchema().size()));
  });
}

Result<bool> Database::CheckIntegrity() {
  const uint64_t recoveries_before = recoveries_;
  TRY(WithConnection([this](PooledConnection& pooled) -> Result<> {
    const std::string verdict =
        pooled.connection->Query("PRAGMA integrity_check(1)").First(FirstText).value_or("");
    TRY(pooled.connection->status());
    if (verdict == "ok") return {};
    return Recover(pooled, verdict.substr(verdict.rfind('\n') + 1));
  }));
  return recoveries_ == recoveries_before;
}

uint64_t Database::log_bytes() const { return StatOrZero(directory_ / "index.db-wal").st_size; }

uint64_t Database::total_bytes() const {
  return StatOrZero(directory_ / "index.db").st_size + log_bytes();
}

}  // namespace unwindfs::index
