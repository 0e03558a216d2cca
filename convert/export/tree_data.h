// Writes a StackTree as the data that web/data.js reads: base64 of a zlib stream, so no name in it
// can be taken for markup.
//
//   the length of the header, and the header, which is JSON
//   by site:  frame; file; line; binary; whether it is inferred
//   by node:  how many steps up from the node before its parent is, but for the root; site
//   by cell:  its first tally, and at last the number of tallies
//   by tally: series; node, less the one before in that cell and series; samples; weight
//
// Each item between semicolons is a column of varints.
#pragma once

#include <string>

#include "convert/base/result.h"
#include "convert/export/arranged_tree.h"
#include "convert/export/export.h"

namespace unwindfs::exports {

struct TreeData {
  ArrangedTree arranged;
  std::string base64;
};

// Fits the tree to its limits first. Its events are those of `input.profile`.
Result<TreeData> EncodeTree(StackTree& tree, const ExportInput& input);

}  // namespace unwindfs::exports
