#include "convert/binary/debuginfod.h"

#include <dlfcn.h>

#include <chrono>
#include <cstdlib>
#include <future>
#include <optional>
#include <thread>

#include "convert/base/log.h"
#include "convert/base/result.h"

namespace unwindfs::binary {
namespace {

// The part of <elfutils/debuginfod.h> that is used. Its ABI has not changed since it appeared.
struct DebuginfodLibrary {
  using Find = int (*)(void* client, const unsigned char* id, int id_size, char** path);

  void* (*begin)() = nullptr;
  void (*end)(void* client) = nullptr;
  Find find_executable = nullptr;
  Find find_debuginfo = nullptr;
};

template <typename Function>
bool BindSymbol(void* handle, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(handle, name));
  return function != nullptr;
}

std::optional<DebuginfodLibrary> LoadDebuginfod() {
  const char* servers = std::getenv("DEBUGINFOD_URLS");
  if (servers == nullptr || *servers == '\0') {
    Log(LogLevel::kWarning, "debuginfod has no server to ask: set DEBUGINFOD_URLS");
    return std::nullopt;
  }
  DebuginfodLibrary library;
  void* handle = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
  if (handle != nullptr && BindSymbol(handle, "debuginfod_begin", library.begin) &&
      BindSymbol(handle, "debuginfod_end", library.end) &&
      BindSymbol(handle, "debuginfod_find_executable", library.find_executable) &&
      BindSymbol(handle, "debuginfod_find_debuginfo", library.find_debuginfo)) {
    return library;
  }
  Log(LogLevel::kWarning, "cannot use debuginfod: {}; install libdebuginfod1", dlerror());
  return std::nullopt;
}

const std::optional<DebuginfodLibrary>& LoadedDebuginfod() {
  static const std::optional<DebuginfodLibrary> library = LoadDebuginfod();
  return library;
}

// Gives no descriptor when no server has the file.
Result<UniqueFd> AskServers(const BuildId& build_id, Artifact artifact) {
  const DebuginfodLibrary& library = *LoadedDebuginfod();
  void* client = library.begin();
  if (client == nullptr) return UniqueFd();
  const auto find =
      artifact == Artifact::kExecutable ? library.find_executable : library.find_debuginfo;
  const Bytes id = build_id.bytes();
  const int result = find(client, id.data(), static_cast<int>(id.size()), nullptr);
  library.end(client);
  if (result >= 0) return UniqueFd(result);
  if (result == -ENOENT) return UniqueFd();
  errno = -result;
  return FailErrno("cannot download {} from debuginfod", build_id.Hex());
}

}  // namespace

UniqueFd DownloadFromDebuginfod(const BuildId& build_id, Artifact artifact,
                                const std::function<bool()>& give_up) {
  // To libdebuginfod a size of 0 means that the id is text.
  if (!LoadedDebuginfod() || build_id.empty()) return {};
  // The download has a thread, which is left to end by itself. libdebuginfod 0.188 stores one that
  // is cancelled as "no server has it" for ten minutes, and 0.192 cannot cancel one before its
  // server has begun to answer.
  std::packaged_task<Result<UniqueFd>()> task(
      [build_id, artifact] { return AskServers(build_id, artifact); });
  std::future<Result<UniqueFd>> answer = task.get_future();
  std::thread(std::move(task)).detach();
  while (answer.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
    if (give_up && give_up()) return {};
  }
  Result<UniqueFd> file = answer.get();
  if (file) return *std::move(file);
  Log(LogLevel::kWarning, "{}", file.error().message);
  return {};
}

}  // namespace unwindfs::binary
