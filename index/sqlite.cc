#include "index/sqlite.h"

#include <sqlite3.h>

#include <system_error>

namespace unwindfs::index {

Rows::~Rows() { sqlite3_reset(statement_); }

bool Rows::Next() {
  if (statement_ == nullptr || !connection_.ok()) return false;
  const int code = sqlite3_step(statement_);
  connection_.Note(code);
  return code == SQLITE_ROW;
}

bool Rows::IsNull(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

int64_t Rows::Int(int column) const { return sqlite3_column_int64(statement_, column); }

Bytes Rows::Data(int column) const {
  const auto* data = static_cast<const uint8_t*>(sqlite3_column_blob(statement_, column));
  if (data == nullptr) return {};
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Connection::Connection(const std::string& path) {
  constexpr int kFlags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW;
  constexpr int kBusyTimeoutMs = 60'000;
  Note(sqlite3_open_v2(path.c_str(), &handle_, kFlags, nullptr));
  if (!ok()) return;
  sqlite3_busy_timeout(handle_, kBusyTimeoutMs);
  // Root may open a cache that another user can write.
  sqlite3_db_config(handle_, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  SetCheckpointOnClose(false);
}

Connection::~Connection() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(handle_);
}

void Connection::RunScript(const std::string& sql) {
  if (ok()) Note(sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr));
}

void Connection::Checkpoint() {
  if (!ok()) return;
  const int code =
      sqlite3_wal_checkpoint_v2(handle_, "main", SQLITE_CHECKPOINT_PASSIVE, nullptr, nullptr);
  if (code != SQLITE_BUSY) Note(code);  // Busy: another process is doing the same.
}

void Connection::SetCheckpointOnClose(bool enabled) {
  sqlite3_db_config(handle_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, enabled ? 0 : 1, nullptr);
}

Result<> Connection::status() const {
  if (ok()) return {};
  return Failure(Error{.kind = ErrorKind::kSystem,
                       .errno_value = errno_value_,
                       .message = "cannot use the index: " + message_});
}

bool Connection::damaged() const {
  // Every statement here is fixed, so one that SQLite rejects has met another schema.
  return code_ == SQLITE_CORRUPT || code_ == SQLITE_NOTADB || code_ == SQLITE_ERROR;
}

void Connection::Reset() {
  if (handle_ != nullptr && sqlite3_get_autocommit(handle_) == 0) {
    sqlite3_exec(handle_, "ROLLBACK", nullptr, nullptr, nullptr);
  }
  code_ = SQLITE_OK;
}

sqlite3_stmt* Connection::Prepare(std::string_view sql) {
  if (!ok()) return nullptr;
  if (const auto known = statements_.find(sql); known != statements_.end()) return known->second;
  sqlite3_stmt* statement = nullptr;
  Note(sqlite3_prepare_v2(handle_, sql.data(), static_cast<int>(sql.size()), &statement, nullptr));
  if (statement != nullptr) statements_.emplace(sql, statement);
  return statement;
}

void Connection::BindInt(sqlite3_stmt* statement, int position, int64_t value) {
  Note(sqlite3_bind_int64(statement, position, value));
}

// To SQLite a null pointer means NULL, even with a size of zero.
void Connection::Bind(sqlite3_stmt* statement, int position, std::string_view text) {
  Note(sqlite3_bind_text64(statement, position, text.empty() ? "" : text.data(), text.size(),
                           SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Connection::Bind(sqlite3_stmt* statement, int position, Bytes blob) {
  Note(blob.empty()
           ? sqlite3_bind_zeroblob(statement, position, 0)
           : sqlite3_bind_blob64(statement, position, blob.data(), blob.size(), SQLITE_STATIC));
}

void Connection::Note(int code) {
  if (!ok() || code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  code_ = code & 0xff;
  message_ = sqlite3_errmsg(handle_);
  const bool from_system = code_ == SQLITE_IOERR || code_ == SQLITE_CANTOPEN;
  const int system_errno = from_system ? sqlite3_system_errno(handle_) : 0;
  errno_value_ = code_ == SQLITE_FULL ? ENOSPC : system_errno != 0 ? system_errno : EIO;
  if (system_errno != 0) message_ += ": " + std::generic_category().message(system_errno);
}

}  // namespace unwindfs::index
