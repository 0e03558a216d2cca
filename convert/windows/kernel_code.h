// Knows where the kernel, its modules and its run-time code are, and describes them for each
// window. No record tells of a module that is loaded after perf has started, so the machine is
// asked.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "convert/base/byte_writer.h"
#include "convert/perfdata/sideband.h"

namespace unwindfs::windows {

class KernelCode {
 public:
  // Its records have the layout of `attr`. `list_modules` gives the text of /proc/modules.
  KernelCode(const perf::Attr& attr, std::function<std::string()> list_modules)
      : attr_(attr), list_modules_(std::move(list_modules)) {}

  void Follow(const perf::Mmap& mmap);
  void Follow(const perf::Ksymbol& symbol);
  void Describe(ByteWriter& out) const;
  // Describes the modules that have been loaded since it last looked, if it is time to look.
  void DescribeNewModules(const perf::Sample& sample, ByteWriter& out);

 private:
  struct Code {
    uint64_t length = 0;
    std::string module;  // Its name, if it is one.
    Blob record;         // Without a time.
  };

  bool IsUnknown(uint64_t address) const;

  const perf::Attr attr_;
  const std::function<std::string()> list_modules_;
  std::map<uint64_t, Code> code_;  // By address.
  uint64_t listed_ns_ = 0;
};

}  // namespace unwindfs::windows
