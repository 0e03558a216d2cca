// Downloads binaries from the servers in DEBUGINFOD_URLS. This uses the network and writes to
// debuginfod's own cache, so it runs outside the sandbox. libdebuginfod is loaded on first use:
// with libcurl behind it, linking it would slow the start of every command.
#pragma once

#include "convert/base/build_id.h"
#include "convert/base/unique_fd.h"
#include "convert/binary/search.h"

namespace unwindfs::binary {

// Fits BinarySearch::download. Gives no descriptor when no server has the file, and logs any other
// cause. `give_up` is asked ten times a second, and ends the wait by returning true. Any
// thread may call it.
UniqueFd DownloadFromDebuginfod(const BuildId& build_id, Artifact artifact,
                                const std::function<bool()>& give_up = {});

}  // namespace unwindfs::binary
