#include "convert/unwind/code_generations.h"

#include "convert/process/file_table.h"

namespace unwindfs::unwind {

uint64_t CodeGenerations::Of(uint32_t pid, const process::Snapshot& code) {
  const auto [entry, is_new] = processes_.try_emplace(pid);
  if (is_new) entry->second.generation = ++generations_;
  if (entry->second.code != code) entry->second.code = code;
  return entry->second.generation;
}

void CodeGenerations::Apply(const perf::Mmap& mmap) {
  const auto mapper = processes_.find(mmap.pid);
  if (mapper != processes_.end() && Replaces(mmap, mapper->second)) processes_.erase(mapper);
}

bool CodeGenerations::Replaces(const perf::Mmap& mmap, Process& mapper) {
  const bool is_jit = process::KindOf(mmap) == process::FileKind::kAnonymous;
  const RuntimeAddr end = process::EndOf(mmap.start, mmap.length);
  // A JIT maps its own code again whenever it writes to it.
  for (const process::Mapping* old = mapper.code->FirstEndingAfter(RuntimeAddr{mmap.start});
       old != nullptr && old->start < end; old = mapper.code->FirstEndingAfter(old->end)) {
    if (!is_jit || old->file->kind != process::FileKind::kAnonymous) return true;
  }
  if (is_jit || !mmap.executable()) return false;
  // No record tells of an unmapping, so a file that is mapped a second time counts as reloaded.
  if (mapper.paths.empty()) {
    mapper.code->ForEach(
        [&mapper](const process::Mapping& old) { mapper.paths.insert(old.file->identity.path); });
  }
  return !mapper.paths.emplace(mmap.path).second;
}

}  // namespace unwindfs::unwind
