#include "convert/base/cursor.h"

namespace unwindfs {

std::string_view Cursor::CString() {
  const size_t length = AsText(bytes_.subspan(position_)).find('\0');
  if (length == std::string_view::npos) {
    NoteFailure(left() + 1);
    return {};
  }
  return AsText(Take(length + 1)).substr(0, length);
}

std::string_view Cursor::FixedString(uint64_t size) {
  const std::string_view field = AsText(Take(size));
  return field.substr(0, field.find('\0'));
}

void Cursor::NoteFailure(uint64_t need) {
  if (failed_) return;
  failed_ = true;
  need_ = need;
  had_ = left();
  bytes_ = bytes_.first(position_);
}

Failure Cursor::Fail(std::string_view what) const {
  // A larger figure is no size but misplaced data, which a message must not repeat.
  if (need_ > UINT32_MAX) {
    return unwindfs::Fail("{} at {:#x}: need over 4 GiB, have {} bytes", what, offset(), had_);
  }
  return unwindfs::Fail("{} at {:#x}: need {} bytes, have {}", what, offset(), need_, had_);
}

}  // namespace unwindfs
