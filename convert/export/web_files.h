// The files of web/, which cmake/web_files.cmake builds into the program. No script holds "]]>" or
// "</", so each can stand in an SVG file or a page as it is.
#pragma once

#include <string_view>

namespace unwindfs::exports {

extern const std::string_view kPageBody;
extern const std::string_view kPageScript;
extern const std::string_view kPageStyle;
extern const std::string_view kPictureScript;
extern const std::string_view kPictureStyle;

}  // namespace unwindfs::exports
