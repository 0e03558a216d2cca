// Turns structs that have UNWINDFS_FIELDS into protocol buffers and back. Decoding trusts nothing
// but leaves enums unchecked. It skips fields that it does not know, and keeps the defaults of
// those that are absent.
#pragma once

#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "convert/base/build_id.h"
#include "convert/base/bytes.h"
#include "convert/base/fields.h"
#include "convert/base/result.h"

namespace unwindfs {
namespace proto {

inline constexpr size_t kMaxListLength = 1 << 22;

template <typename T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;
template <typename T>
concept ByteString = std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view> ||
    std::is_same_v<T, Blob>;
template <typename T>
concept Optional = std::is_same_v<T, std::optional<typename T::value_type>>;
template <typename T>
concept Variant = requires(T value) {
  value.valueless_by_exception();
};
template <typename T>
concept Map = requires {
  typename T::mapped_type;
};
template <typename T>
concept List = requires(T list) {
  list.emplace_back();
};

// A pair and an array are messages too.
template <typename T>
decltype(auto) Members(T& value) {
  if constexpr (requires { FieldsOf(value); }) {
    return FieldsOf(value);
  } else {
    return value;
  }
}

template <typename T>
void WriteMessage(protozero::pbf_writer& out, const T& message);
template <typename T>
void ReadMessage(protozero::pbf_reader in, T& message);

template <typename T>
void WriteField(protozero::pbf_writer& out, protozero::pbf_tag_type tag, const T& value) {
  if constexpr (Number<T>) {
    out.add_uint64(tag, static_cast<uint64_t>(value));
  } else if constexpr (std::is_same_v<T, double>) {
    out.add_double(tag, value);
  } else if constexpr (ByteString<T>) {
    out.add_bytes(tag, reinterpret_cast<const char*>(value.data()), value.size());
  } else if constexpr (std::is_same_v<T, BuildId>) {
    WriteField(out, tag, AsText(value.bytes()));
  } else if constexpr (Optional<T>) {
    if (value) WriteField(out, tag, *value);
  } else if constexpr (Variant<T>) {
    // A message of one field, whose number says which it is.
    std::string bytes;
    protozero::pbf_writer nested(bytes);
    std::visit([&](const auto& chosen) { WriteField(nested, value.index() + 1, chosen); }, value);
    out.add_message(tag, bytes);
  } else if constexpr (Map<T> || List<T>) {
    for (const auto& item : value) WriteField(out, tag, item);
  } else {
    // Not a nested pbf_writer, which leaves out a message that is empty.
    std::string bytes;
    protozero::pbf_writer nested(bytes);
    WriteMessage(nested, value);
    out.add_message(tag, bytes);
  }
}

template <typename T>
void ReadField(protozero::pbf_reader& in, T& value) {
  using Wire = protozero::pbf_wire_type;
  const auto expect = [](bool holds) {
    if (!holds) throw protozero::exception();
  };
  if constexpr (Number<T>) {
    expect(in.wire_type() == Wire::varint);
    value = static_cast<T>(in.get_uint64());
  } else if constexpr (std::is_same_v<T, double>) {
    expect(in.wire_type() == Wire::fixed64);
    value = in.get_double();
  } else if constexpr (Optional<T>) {
    ReadField(in, value.emplace(typename T::value_type()));
  } else if constexpr (Variant<T>) {
    expect(in.wire_type() == Wire::length_delimited);
    protozero::pbf_reader nested = in.get_message();
    expect(nested.next());
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      expect(((nested.tag() == kIndex + 1 &&
               (ReadField(nested, value.template emplace<kIndex>()), true)) ||
              ...));
    }
    (std::make_index_sequence<std::variant_size_v<T>>());
  } else if constexpr (Map<T>) {
    std::pair<typename T::key_type, typename T::mapped_type> item;
    ReadField(in, item);
    expect(value.size() < kMaxListLength);
    value.insert(std::move(item));
  } else if constexpr (List<T> && !ByteString<T>) {
    expect(value.size() < kMaxListLength);
    ReadField(in, value.emplace_back());
  } else {
    expect(in.wire_type() == Wire::length_delimited);
    const protozero::data_view bytes = in.get_view();
    if constexpr (ByteString<T>) {
      const auto* first = reinterpret_cast<const typename T::value_type*>(bytes.data());
      value = T(first, first + bytes.size());
    } else if constexpr (std::is_same_v<T, BuildId>) {
      value = BuildId(AsBytes({bytes.data(), bytes.size()}));
    } else {
      ReadMessage(protozero::pbf_reader(bytes), value);
    }
  }
}

template <typename T>
void WriteMessage(protozero::pbf_writer& out, const T& message) {
  [[maybe_unused]] protozero::pbf_tag_type tag = 0;
  std::apply([&](const auto&... field) { (WriteField(out, ++tag, field), ...); },
             Members(const_cast<T&>(message)));
}

template <typename T>
void ReadMessage(protozero::pbf_reader in, T& message) {
  while (in.next()) {
    protozero::pbf_tag_type tag = 0;
    const auto read = [&, wanted = in.tag()](auto&... field) {
      return ((++tag == wanted && (ReadField(in, field), true)) || ...);
    };
    if (!std::apply(read, Members(message))) in.skip();
  }
}

}  // namespace proto

template <typename T>
std::string EncodeProto(const T& message) {
  std::string bytes;
  protozero::pbf_writer out(bytes);
  proto::WriteMessage(out, message);
  return bytes;
}

// A string_view in the result borrows from `bytes`.
template <typename T>
Result<T> DecodeProto(Bytes bytes) {
  T message{};
  try {
    proto::ReadMessage(protozero::pbf_reader(AsText(bytes).data(), bytes.size()), message);
  } catch (const protozero::exception&) {
    return Fail("malformed message");
  }
  return message;
}

}  // namespace unwindfs
