#include "fs/daemon/service_log.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "convert/base/file_io.h"

namespace unwindfs {
namespace {

// systemd names the stream that it connected, since a child inherits the variable but may not
// inherit the stream.
bool StderrIsJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

int PriorityOf(spdlog::level::level_enum level) {
  if (level >= spdlog::level::err) return LOG_ERR;
  if (level == spdlog::level::warn) return LOG_WARNING;
  return level == spdlog::level::info ? LOG_INFO : LOG_DEBUG;
}

class ServiceSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit ServiceSink(std::vector<spdlog::sink_ptr> terminal) : terminal_(std::move(terminal)) {}

  void UseSyslog() {
    const std::lock_guard lock(mutex_);
    openlog("unwindfs", LOG_PID, LOG_DAEMON);
    to_syslog_ = true;
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    // Users choose the names of recordings, and must not be able to forge a line with one.
    std::string text(message.payload.begin(), message.payload.end());
    std::replace_if(
        text.begin(), text.end(), [](unsigned char c) { return c < ' '; }, '?');
    const int priority = PriorityOf(message.level);
    if (to_syslog_) return syslog(priority, "%s", text.c_str());
    if (to_journal_) {
      static_cast<void>(WriteAll(STDERR_FILENO, AsBytes(fmt::format("<{}>{}\n", priority, text))));
      return;
    }
    spdlog::details::log_msg cleaned = message;
    cleaned.payload = text;
    for (const spdlog::sink_ptr& sink : terminal_) sink->log(cleaned);
  }
  void flush_() override {}

  const std::vector<spdlog::sink_ptr> terminal_;
  const bool to_journal_ = StderrIsJournal();
  bool to_syslog_ = false;
};

}  // namespace

void StartServiceLog() {
  std::vector<spdlog::sink_ptr>& sinks = spdlog::default_logger_raw()->sinks();
  sinks = {std::make_shared<ServiceSink>(sinks)};
}

void LogToSyslog() {
  for (const spdlog::sink_ptr& sink : spdlog::default_logger_raw()->sinks()) {
    if (auto* service = dynamic_cast<ServiceSink*>(sink.get())) service->UseSyslog();
  }
}

}  // namespace unwindfs
