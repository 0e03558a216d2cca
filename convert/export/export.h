// Makes the other formats from a finished view, so that they reveal no more than it does, but for
// the names, files and lines of its frames.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "convert/base/bytes.h"
#include "convert/base/result.h"
#include "convert/binary/search.h"
#include "convert/export/tree_sink.h"
#include "convert/pipeline/convert.h"
#include "convert/symbols/stored_names.h"

namespace unwindfs::exports {

enum class ExportFormat {
  kPprof,
  kFolded,
  kFlamegraph,
  kScript,
  kBuildIds,
  kSymbolsArchive,
  kSymbolsTree,  // A directory, like kCtf.
  kCtf,
};

struct ExportInput {
  int view_fd = -1;  // A file-mode view of the same conversion.
  const pipeline::Conversion* conversion = nullptr;
  binary::BinarySearch search;
  int kallsyms_fd = -1;  // RecordingFiles::kallsyms, or else /proc/kallsyms; checked before use.
  bool kallsyms_is_recorded = false;
  std::string event;  // For folded stacks and the flame graph. Empty: the first that has samples.
  unsigned threads = 1;
};

// Each of these uses the names that are in `names`, and adds those that it has to look up.
Result<> ExportFile(ExportFormat format, const ExportInput& input, symbols::StoredNames& names,
                    int output_fd);
Result<> ExportTree(ExportFormat format, const ExportInput& input, symbols::StoredNames& names,
                    TreeSink& tree);
// Looks up all that any export of the recording could need. The view has every callchain.
Result<> ResolveNames(const ExportInput& input, symbols::StoredNames& names);

}  // namespace unwindfs::exports
