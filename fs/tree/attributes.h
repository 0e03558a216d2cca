// What stat shows for a node.
#pragma once

#include <sys/stat.h>

#include "fs/config.h"
#include "fs/tree/node_table.h"

namespace unwindfs::tree {

struct Attributes {
  struct stat status {};
  bool settled = false;  // They will never change, so the kernel may keep them.
};

// A provisional node shows an estimate of its size.
Attributes AttributesOf(const Node& node, const Config& config);

uint64_t EstimatedSize(const Node& node, SizeMode mode);

mode_t FileTypeOf(Role role);

}  // namespace unwindfs::tree
