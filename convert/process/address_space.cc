#include "convert/process/address_space.h"

namespace unwindfs::process {

void AddressSpace::Map(const Mapping& mapping) {
  if (mapping.start >= mapping.end) return;
  Unmap(mapping.start, mapping.end);
  mappings_.insert(FirstEndingAfter(mapping.start), mapping);
}

void AddressSpace::Unmap(RuntimeAddr start, RuntimeAddr end) {
  if (start >= end) return;
  const auto first = FirstEndingAfter(start);
  auto past = first;
  while (past != mappings_.end() && past->start < end) ++past;
  if (first == past) return;

  Mapping before = *first;
  before.end = start;
  Mapping after = *(past - 1);
  after.offset = after.OffsetOf(end);
  after.start = end;

  auto at = mappings_.erase(first, past);
  if (after.start < after.end) at = mappings_.insert(at, after);
  if (before.start < before.end) mappings_.insert(at, before);
}

}  // namespace unwindfs::process
