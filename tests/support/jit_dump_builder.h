// Builds a jitdump in code, for x86-64.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace unwindfs {

class JitDumpBuilder {
 public:
  struct Row {
    uint64_t address = 0;
    uint32_t line = 0;
    std::string file;
  };
  static constexpr uint32_t kV8 = 0xdeadbeef;

  explicit JitDumpBuilder(uint32_t header_padding = 0, uint64_t flags = 0);

  JitDumpBuilder& At(uint64_t time_ns);
  // Loads are numbered from 0.
  JitDumpBuilder& Load(uint64_t start, std::string_view name, std::string_view code);
  JitDumpBuilder& Move(uint64_t load, uint64_t start, uint64_t size);
  // These two describe the next load. In the table, all of the code has a frame of that size.
  JitDumpBuilder& Lines(uint64_t start, const std::vector<Row>& rows);
  JitDumpBuilder& Frame(uint32_t code_size, uint8_t frame_size);
  JitDumpBuilder& Record(uint32_t kind, std::string_view body);

  const std::string& Build() const { return bytes_; }

 private:
  std::string bytes_;
  uint64_t time_ns_ = 1;
  uint64_t loads_ = 0;
};

}  // namespace unwindfs
