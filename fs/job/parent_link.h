// What a worker tells its parent, and asks of it.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <string>
#include <vector>

#include "convert/base/file_io.h"
#include "convert/perfdata/recording.h"
#include "convert/process/mapped_file.h"
#include "fs/job/channel.h"

namespace unwindfs::job {

inline constexpr int kParentSocket = STDIN_FILENO;

// Any thread may call it.
class ParentLink {
 public:
  // Each field goes as it lies in memory.
  template <typename... Fields>
  static void Tell(MessageType type, const Fields&... fields) {
    ByteWriter message;
    Put(type, message);
    (Put(fields, message), ...);
    if (!WriteAll(kParentSocket, message.bytes())) _exit(EXIT_FAILURE);
  }

  template <typename... Fields>
  UniqueFd Ask(MessageType type, const Fields&... fields) {
    const std::lock_guard lock(asking_);
    Tell(type, fields...);
    return Receive();
  }

  std::vector<UniqueFd> AskForLiveFiles(const process::FileIdentity& file, uint32_t pid) {
    const std::lock_guard lock(asking_);
    Tell(MessageType::kLiveFiles, pid, file.major, file.minor, file.inode, AsBytes(file.path));
    std::vector<UniqueFd> answers;
    while (UniqueFd answer = Receive()) answers.push_back(std::move(answer));
    return answers;
  }

  // No main file if it cannot be had. Only the inputs of a query can be asked for `resolved`.
  // The worker is not told its name, so its errors can be stored and shown under any name.
  perf::RecordingFiles AskForInput(uint32_t input, bool resolved) {
    const std::lock_guard lock(asking_);
    Tell(MessageType::kInput, input, resolved);
    perf::RecordingFiles files{.main = Receive()};
    if (!files.main) return files;
    files.kallsyms = Receive();
    std::string label;
    files.bundle = Receive(&label);
    files.bundle_is_required = label.starts_with('!');
    files.bundle_name = label.erase(0, 1);
    while (UniqueFd part = Receive()) files.parts.push_back(std::move(part));
    return files;
  }

 private:
  static void Put(Bytes bytes, ByteWriter& out) { out.Append(bytes); }
  static void Put(auto field, ByteWriter& out) { out.Put(field); }

  static UniqueFd Receive(std::string* label = nullptr) {
    // Going on without the answer would store short callchains for good.
    Result<UniqueFd> answer = ReceiveDescriptor(kParentSocket, label);
    if (!answer) _exit(EXIT_FAILURE);
    return *std::move(answer);
  }

  std::mutex asking_;
};

}  // namespace unwindfs::job
