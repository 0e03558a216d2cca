// What a conversion knows beyond its view. With these notes the view is named and exported without
// its recording. They undo the anonymous policy, so only a cache may keep them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "convert/base/bytes.h"
#include "convert/base/result.h"
#include "convert/binary/search.h"
#include "convert/pipeline/convert.h"
#include "convert/pipeline/unwinding.h"
#include "convert/profile/names.h"
#include "convert/profile/report.h"
#include "convert/sanitize/origins.h"

namespace unwindfs::pipeline {

// The names of an input that was a profile already. Their keys and addresses are that input's, to
// which the origins lead back.
struct KeptNames {
  profile::EncodedNames names;
  std::string error;  // Why its bundle cannot be used.
};

struct ViewNotes {
  profile::Report report;
  std::vector<BinaryUse> binaries;
  sanitize::Origins origins;
  binary::RecordingFacts facts;
  std::optional<KeptNames> kept;
};

ViewNotes NotesOf(const Conversion& conversion);

// Only the release that encoded notes may decode them.
std::string EncodeNotes(const ViewNotes& notes);
Result<ViewNotes> DecodeNotes(Bytes bytes);

}  // namespace unwindfs::pipeline
