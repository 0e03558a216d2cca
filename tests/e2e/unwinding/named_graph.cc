#include "tests/e2e/unwinding/named_graph.h"

#include <sstream>

#include "tests/support/view_conversion.h"

namespace unwindfs {

std::string NamedGraph::Export(const std::string& format, const std::string& options) const {
  return box_.RunOrDie(Quote(UnwindfsPath()) + " convert -q raw.data -o - --format " + format +
                       " " + options);
}

KnownProfile NamedGraph::Named(const std::string& options) const {
  KnownProfile profile{.report = ConvertPathOrDie(box_ / "raw.data").report};
  std::istringstream text(Export("script", "--callchains user " + options));
  for (std::string line; std::getline(text, line);) {
    std::istringstream in(line);
    if (line.starts_with('\t')) {
      ScriptFrame& frame = profile.samples.back().frames.emplace_back();
      std::getline(in >> std::hex >> frame.address >> std::ws, line);
      frame.dso = line.substr(line.rfind(" (") + 2);
      line.resize(line.rfind(" ("));
      frame.symbol = line.substr(0, line.rfind("+0x"));
    } else if (!line.empty()) {
      ScriptSample& sample = profile.samples.emplace_back();
      in >> sample.comm >> sample.tid;
    }
  }
  return profile;
}

std::string NamedGraph::Lines(const std::string& options) const {
  WriteFile(box_ / "profile.pb.gz", Export("pprof", options));
  return box_.RunOrDie("go tool pprof -symbolize=none -top -lines -nodefraction=0 profile.pb.gz");
}

}  // namespace unwindfs
