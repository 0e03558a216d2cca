// SQLite's handles, wrapped. Like Cursor, a connection remembers its first failure and does nothing
// from then on, so a transaction reads as its statements and is checked once, before it commits.
// One thread at a time may use a connection.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "convert/base/bytes.h"
#include "convert/base/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace unwindfs::index {

class Connection;

// The rows of a query. Text and blobs last until the next call of Next.
class Rows {
 public:
  Rows(Connection& connection, sqlite3_stmt* statement)
      : connection_(connection), statement_(statement) {}
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  ~Rows();

  bool Next();
  bool IsNull(int column) const;
  int64_t Int(int column) const;
  uint64_t Uint(int column) const { return static_cast<uint64_t>(Int(column)); }
  Bytes Data(int column) const;
  std::string Text(int column) const { return std::string(AsText(Data(column))); }

  // What `read` makes of the next row, or of each that is left.
  template <typename Read, typename T = std::invoke_result_t<const Read&, const Rows&>>
  std::optional<T> First(const Read& read) {
    return Next() ? std::optional<T>(read(*this)) : std::nullopt;
  }
  template <typename Read, typename T = std::invoke_result_t<const Read&, const Rows&>>
  std::vector<T> All(const Read& read) {
    std::vector<T> all;
    while (Next()) all.push_back(read(*this));
    return all;
  }

 private:
  Connection& connection_;
  sqlite3_stmt* statement_;  // Null after a failure.
};

inline std::string FirstText(const Rows& row) { return row.Text(0); }

class Connection {
 public:
  // The file must exist. Failure to open it shows in status().
  explicit Connection(const std::string& path);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // `sql` is one statement, which is compiled once. Text is copied, and blobs are borrowed.
  template <typename... Args>
  Rows Query(std::string_view sql, const Args&... args) {
    sqlite3_stmt* statement = Prepare(sql);
    [[maybe_unused]] int position = 0;
    if (statement != nullptr) (Bind(statement, ++position, args), ...);
    return {*this, statement};
  }
  template <typename... Args>
  void Run(std::string_view sql, const Args&... args) {
    Query(sql, args...).Next();
  }
  // The first column of the first row, or 0.
  template <typename... Args>
  int64_t Number(std::string_view sql, const Args&... args) {
    Rows rows = Query(sql, args...);
    return rows.Next() ? rows.Int(0) : 0;
  }
  void RunScript(const std::string& sql);

  // Copies the log into the database, as far as readers allow.
  void Checkpoint();
  // Whether closing the last connection does that too, and removes the log.
  void SetCheckpointOnClose(bool enabled);

  bool ok() const { return code_ == 0; }
  Result<> status() const;
  bool damaged() const;  // The failure shows that the file is not what this program wrote.
  // Rolls back any open transaction, and forgets the failure.
  void Reset();

 private:
  friend class Rows;

  sqlite3_stmt* Prepare(std::string_view sql);
  void Bind(sqlite3_stmt* statement, int position, std::integral auto value) {
    BindInt(statement, position, static_cast<int64_t>(value));
  }
  void BindInt(sqlite3_stmt* statement, int position, int64_t value);
  void Bind(sqlite3_stmt* statement, int position, std::string_view text);
  void Bind(sqlite3_stmt* statement, int position, Bytes blob);
  void Note(int code);

  sqlite3* handle_ = nullptr;
  std::map<std::string, sqlite3_stmt*, std::less<>> statements_;
  int code_ = 0;
  int errno_value_ = 0;
  std::string message_;
};

}  // namespace unwindfs::index
