// Runs Convert() in the test's own process, and decodes what it wrote.
#pragma once

#include <string>
#include <string_view>

#include "convert/pipeline/convert.h"
#include "tests/support/view_parser.h"

namespace unwindfs {

struct ConvertedView : ParsedView, pipeline::Conversion {
  std::string bytes;
};

// `raw` is the recording's bytes. The path may be a directory.
Result<ConvertedView> TryConvert(std::string_view raw,
                                 const pipeline::ConvertOptions& options = {});
Result<ConvertedView> TryConvertPath(const std::string& path,
                                     const pipeline::ConvertOptions& options = {});
ConvertedView ConvertOrDie(std::string_view raw, const pipeline::ConvertOptions& options = {});
ConvertedView ConvertPathOrDie(const std::string& path,
                               const pipeline::ConvertOptions& options = {});

// The error's message, or "" if the recording converts.
std::string RefusalOf(std::string_view raw, const pipeline::ConvertOptions& options = {});

inline pipeline::ConvertOptions AnonymousOptions() {
  return {.view = {.policy = sanitize::Policy::kAnonymous}};
}

}  // namespace unwindfs
