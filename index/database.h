// Transactions on index.db, from any thread. It notices when another process has replaced the file,
// and when the file is damaged it sets it aside and starts a new one with what can be saved.
//
// Commits do not wait for the disk. After a power cut the log's checksums end it at the last whole
// transaction; the disk is waited for only in Checkpoint.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <type_traits>
#include <vector>

#include "index/cache_directory.h"
#include "index/sqlite.h"

namespace unwindfs::index {

class Database {
 public:
  // Runs a second time if the first found damage, so it must begin by clearing its results.
  using Transaction = std::function<void(Connection&)>;

  explicit Database(CacheDirectory directory) : directory_(std::move(directory)) {}

  // Gives what `body` returns.
  template <typename Body, typename T = std::invoke_result_t<const Body&, Connection&>>
  Result<T> Read(const Body& body) {
    if constexpr (std::is_void_v<T>) {
      return Transact("BEGIN", body);
    } else {
      T result{};
      TRY(Transact("BEGIN", [&](Connection& db) { result = body(db); }));
      return result;
    }
  }
  Result<> Write(const Transaction& body);

  // Makes all that was committed durable, and empties the log. Writers wait meanwhile.
  Result<> Checkpoint();
  // Reads every page. False if there was damage, which has then been dealt with.
  Result<bool> CheckIntegrity();

  uint64_t log_bytes() const;
  uint64_t total_bytes() const;
  uint64_t recoveries() const { return recoveries_; }
  const CacheDirectory& directory() const { return directory_; }

 private:
  struct PooledConnection {
    std::unique_ptr<Connection> connection;  // Null until it is first used.
    ino_t inode = 0;                         // Of the file that it has open.
  };

  Result<> Transact(const char* begin, const Transaction& body);
  Result<> WithConnection(const std::function<Result<>(PooledConnection&)>& use);
  Result<> Connect(PooledConnection& pooled);
  Result<> ConnectLocked(PooledConnection& pooled);
  Result<> Recover(PooledConnection& pooled, const std::string& cause);
  ino_t CurrentInode() const;

  const CacheDirectory directory_;
  std::atomic<uint64_t> recoveries_ = 0;
  std::mutex write_mutex_;  // Spares this process's writers SQLite's sleeping and retrying.
  std::mutex pool_mutex_;
  std::condition_variable pool_changed_;
  std::vector<PooledConnection> idle_;
  size_t busy_ = 0;
};

}  // namespace unwindfs::index
