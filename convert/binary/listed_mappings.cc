#include "convert/binary/listed_mappings.h"

#include <sys/mman.h>

#include <fstream>
#include <sstream>
#include <utility>

namespace unwindfs::binary {

perf::Mmap ListedMapping::AsRecord(uint32_t pid, uint32_t tid) const {
  return {.misc = static_cast<uint16_t>(perf::CpuMode::kUser),
          .pid = pid,
          .tid = tid,
          .start = start,
          .length = end - start,
          .pgoff = offset,
          .major = file.major,
          .minor = file.minor,
          .inode = file.inode,
          .prot = PROT_READ | PROT_EXEC,
          .flags = static_cast<uint32_t>(is_shared ? MAP_SHARED : MAP_PRIVATE),
          .path = file.path.empty() ? std::string_view("//anon") : file.path};
}

// 55d0c1a4b000-55d0c1a4c000 r-xp 00001000 fe:00 1835 /opt/app (deleted)
std::vector<ListedMapping> ListMappings(const std::string& maps_path) {
  std::vector<ListedMapping> mappings;
  std::ifstream maps(maps_path);
  std::istringstream fields;
  for (std::string line; std::getline(maps, line);) {
    fields.clear();
    fields.str(line);
    ListedMapping mapping;
    char separator = 0;
    std::string mode;
    fields >> std::hex >> mapping.start >> separator >> mapping.end >> mode >> mapping.offset >>
        mapping.file.major >> separator >> mapping.file.minor >> std::dec >> mapping.file.inode;
    if (!fields || mode.size() != 4) continue;
    std::getline(fields >> std::ws, mapping.file.path);
    mapping.is_executable = mode[2] == 'x';
    mapping.is_shared = mode[3] == 's';
    mappings.push_back(std::move(mapping));
  }
  return mappings;
}

}  // namespace unwindfs::binary
