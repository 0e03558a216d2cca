# Language level, warnings and sanitizers, for every target.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_FILE_OFFSET_BITS=64)
# Designated initializers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fstack-protector-strong)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # In a unity build GCC takes each source for a header, where a file-private type would be a fault.
  add_compile_options(-Wno-subobject-linkage)
endif()
if(UNWINDFS_WERROR)
  add_compile_options(-Werror)
endif()
if(UNWINDFS_SANITIZE)
  add_compile_options(-fsanitize=${UNWINDFS_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${UNWINDFS_SANITIZE})
endif()
add_link_options(LINKER:--as-needed LINKER:-z,relro)
