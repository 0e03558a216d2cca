#include "tests/support/built_program.h"

#include <sstream>
#include <utility>

#include "tests/support/shell.h"

namespace unwindfs {
namespace {

constexpr uint64_t kBuiltProgramBase = 0x5555'0000'0000;

}  // namespace

BuiltProgram::BuiltProgram(std::string path) : path_(std::move(path)) {
  std::istringstream(ShellOrDie("readelf -n " + Quote(path_) + " | sed -n 's/.*Build ID://p'")) >>
      build_id_;
  std::istringstream symbols(ShellOrDie("nm -C --defined-only " + Quote(path_)));
  for (std::string line; std::getline(symbols, line);) {
    const std::string name = line.substr(line.find(' ') + 3);
    addresses_[name.substr(0, name.find('('))] = std::stoull(line, nullptr, 16);
  }
}

void BuiltProgram::Exec(RecordingBuilder& builder, const std::string& comm) const {
  builder.Comm(comm, true).Mmap(path_, kBuiltProgramBase, 1 << 20, {.build_id = build_id_});
}

SampleSpec BuiltProgram::SampleIn(const std::vector<std::string>& functions,
                                  uint64_t period) const {
  SampleSpec sample{.period = period, .callchain = {perf::kContextUser}};
  for (const std::string& function : functions) {
    sample.callchain.push_back(kBuiltProgramBase + addresses_.at(function) + 4);
  }
  sample.ip = sample.callchain[1];
  return sample;
}

}  // namespace unwindfs
