// Lists a struct's fields for proto.h.
#pragma once

#include <tuple>

// Use it in the struct's namespace, and name every field in order: a list that is too short or too
// long does not compile. A field's position is its number on the wire.
// NOLINTBEGIN(bugprone-macro-parentheses): `Type` is a type.
#define UNWINDFS_FIELDS(Type, ...)        \
  inline auto FieldsOf(Type& fields_of) { \
    auto& [__VA_ARGS__] = fields_of;      \
    return std::tie(__VA_ARGS__);         \
  }
// NOLINTEND(bugprone-macro-parentheses)
