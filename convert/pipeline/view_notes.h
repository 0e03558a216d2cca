// What a conversion knows beyond its view. With these notes the view is named and exported without
// its recording. They undo the anonymous policy, so only a cache may keep them.
#pragma once

#include <string>
#include <vector>

#include "convert/base/bytes.h"
#include "convert/base/result.h"
#include "convert/binary/search.h"
#include "convert/pipeline/convert.h"
#include "convert/pipeline/unwinding.h"
#include "convert/profile/report.h"
#include "convert/sanitize/origins.h"

namespace unwindfs::pipeline {

struct ViewNotes {
  profile::Report report;
  std::vector<BinaryUse> binaries;
  sanitize::Origins origins;
  binary::RecordingFacts facts;
};

ViewNotes NotesOf(const Conversion& conversion);

// Only the release that encoded notes may decode them.
std::string EncodeNotes(const ViewNotes& notes);
Result<ViewNotes> DecodeNotes(Bytes bytes);

}  // namespace unwindfs::pipeline
