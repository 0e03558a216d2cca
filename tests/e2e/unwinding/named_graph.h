// Judges the names that unwindfs itself gives, where perf has none, against known call graphs.
#pragma once

#include <string>
#include <vector>

#include "tests/e2e/unwinding/known_graph.h"

namespace unwindfs {

class NamedGraph : public KnownGraph {
 protected:
  // The output of `unwindfs convert raw.data`, in the sandbox.
  std::string Export(const std::string& format, const std::string& options = "") const;
  // The samples of the format `script`, with their inlined frames.
  KnownProfile Named(const std::string& options = "") const;
  KnownProfile RunAndName(const std::string& command, const std::string& options = "") const {
    box_.Record("raw.data", command, kDwarfOptions + " " + options);
    return Named();
  }
  // What pprof lists for each line that was hit: "function file:line", and " (inline)" if it is.
  std::string Lines(const std::string& options = "") const;
};

}  // namespace unwindfs
