#include "connectors/mysql/binlog/binary_json.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include <boost/beast/core/detail/base64.hpp>
#include <boost/json/parse.hpp>
#include <fmt/format.h>
#include <re2/re2.h>

#include "connectors/mysql/binlog/event.hpp"
#include "connectors/mysql/binlog/packed.hpp"
#include "schema/text.hpp"
#include "schema/values/decimal.hpp"
#include "schema/values/json_text.hpp"

namespace penstock::mysql {
namespace {

enum json_type : std::uint8_t {
  small_object,
  large_object,
  small_array,
  large_array,
  literal,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float64,
  string,
  opaque = 15,
};

constexpr int max_depth = 150;  // MySQL's limit is 100

// A value in binary form, or a container that a partial update has expanded into `children`.
struct node {
  std::uint8_t type = literal;
  std::string_view bytes;
  std::string key;
  bool is_expanded = false;
  std::vector<node> children;

  [[nodiscard]] bool is_object() const { return type <= large_object; }
  [[nodiscard]] bool is_container() const { return type <= large_array; }
};

node get_root_node(std::string_view document) {
  // A NOT NULL column without a value holds an empty document, which means JSON null.
  if (document.empty()) return {.bytes = std::string_view("\0", 1)};
  return {.type = static_cast<std::uint8_t>(document[0]), .bytes = document.substr(1)};
}

// Calls `visit` with the key, type and bytes of each member.
template <class function>
void for_each_member(const node& container, const function& on_member) {
  const std::size_t width = container.type % 2 == 0 ? 2 : 4;
  byte_reader entries(container.bytes);
  const std::size_t count = entries.read_little_endian(width);
  const std::string_view container_bytes = byte_reader(container.bytes).read_bytes(entries.read_little_endian(width));
  byte_reader keys(entries.read_bytes(container.is_object() ? count * (width + 2) : 0));
  const auto get_bytes_from = [&](std::size_t offset) {
    if (offset > container_bytes.size() || offset < 2 * width)
      throw malformed_data_error("a JSON offset is out of bounds");
    return container_bytes.substr(offset);
  };
  for (std::size_t i = 0; i < count; ++i) {
    std::string_view key;
    if (container.is_object()) {
      byte_reader text(get_bytes_from(keys.read_little_endian(width)));
      key = text.read_bytes(keys.read_little_endian(2));
    }
    const std::uint8_t type = entries.read_byte();
    const std::string_view slot = entries.read_bytes(width);
    const bool is_inline = type >= literal && type <= (width == 2 ? uint16 : uint32);
    on_member(key, type, is_inline ? slot : get_bytes_from(byte_reader(slot).read_little_endian(width)));
  }
}

std::string_view read_length_prefixed(byte_reader& in) {
  std::size_t length = 0;
  for (int shift = 0; shift < 35; shift += 7) {
    const std::uint8_t byte = in.read_byte();
    length |= std::size_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return in.read_bytes(length);
  }
  throw malformed_data_error("a JSON string is too long");
}

void print_string(std::string_view text, std::string& out) {
  const bool is_plain =
      std::ranges::none_of(text, [](char byte) { return byte == '"' || byte == '\\' || (byte >= 0 && byte < ' '); });
  is_plain ? out.append(1, '"').append(text).append(1, '"') : out.append(quote_json_string(text));
}

// MySQL omits the exponent unless that would need more than 15 zeros or digits.
void print_double(double number, std::string& out) {
  if (!std::isfinite(number)) throw malformed_data_error("a JSON number is not finite");
  std::string plain = format_plain_notation(number, false);
  const double magnitude = std::abs(number);
  if (magnitude == 0 || (magnitude >= 1e-15 && (magnitude < 1e15 || plain.contains('.')))) {
    out += plain.contains('.') ? plain : plain + ".0";
    return;
  }
  plain.resize(32);
  plain.erase(static_cast<std::size_t>(
      std::to_chars(plain.data(), plain.data() + plain.size(), number, std::chars_format::scientific).ptr -
      plain.data()));
  std::erase(plain, '+');
  out += plain;
}

std::string encode_base64(std::string_view bytes) {
  constexpr std::size_t bytes_per_line = 57;
  std::string text;
  for (std::size_t start = 0; start < bytes.size(); start += bytes_per_line) {
    const std::string_view line = bytes.substr(start, bytes_per_line);
    std::string encoded(boost::beast::detail::base64::encoded_size(line.size()), '\0');
    boost::beast::detail::base64::encode(encoded.data(), line.data(), line.size());
    text += (start == 0 ? "" : "\n") + encoded;
  }
  return text;
}

// Prints a value of a MySQL type that has no JSON equivalent.
void print_opaque(byte_reader& outer, std::string& out) {
  const std::uint8_t column_type = outer.read_byte();
  byte_reader in(read_length_prefixed(outer));
  switch (column_type) {
    case 246: {
      const std::uint8_t precision = in.read_byte();
      read_decimal(in, precision, in.read_byte(), out);
      break;
    }
    case 7:
    case 10:
    case 12: print_string(to_text(unpack_datetime(in.read_signed_little_endian(8)), 6, column_type != 10), out); break;
    case 11: print_string(to_text(unpack_time(in.read_signed_little_endian(8)), 6), out); break;
    default: print_string(fmt::format("base64:type{}:{}", column_type, encode_base64(in.get_remaining())), out);
  }
}

void print_scalar(const node& scalar, std::string& out) {
  byte_reader in(scalar.bytes);
  const std::size_t width =
      scalar.type >= int16 && scalar.type <= uint64 ? std::size_t{2} << ((scalar.type - int16) / 2) : 0;
  switch (scalar.type) {
    case literal: {
      static constexpr std::array<std::string_view, 3> literal_names{"null", "true", "false"};
      out += literal_names.at(in.read_byte() % literal_names.size());
      break;
    }
    case int16:
    case int32:
    case int64: out += std::to_string(in.read_signed_little_endian(width)); break;
    case uint16:
    case uint32:
    case uint64: out += std::to_string(in.read_little_endian(width)); break;
    case float64: print_double(std::bit_cast<double>(in.read_little_endian(8)), out); break;
    case string: print_string(read_length_prefixed(in), out); break;
    case opaque: print_opaque(in, out); break;
    default: throw malformed_data_error("a JSON value has an unknown type");
  }
}

// Members of a corrupt document can overlap and produce unbounded output, so `limit` bounds the size of `out`.
void print_node(const node& item, int depth, std::size_t limit, std::string& out) {
  if (depth > max_depth || out.size() > limit) throw malformed_data_error("a JSON document nests too deeply");
  if (!item.is_container()) {
    print_scalar(item, out);
    return;
  }
  out += item.is_object() ? '{' : '[';
  std::string_view separator;
  const auto print_member = [&](std::string_view key, const node& member) {
    out += std::exchange(separator, ", ");
    if (item.is_object()) {
      print_string(key, out);
      out += ": ";
    }
    print_node(member, depth + 1, limit, out);
  };
  for (const node& child : item.children) print_member(child.key, child);
  if (!item.is_expanded) {
    for_each_member(
        item, [&](auto key, std::uint8_t type, auto bytes) { print_member(key, {.type = type, .bytes = bytes}); });
  }
  out += item.is_object() ? '}' : ']';
}

void print_document(const node& root, std::size_t input_bytes, std::string& out) {
  constexpr std::size_t max_growth = 16;
  print_node(root, 0, out.size() + (max_growth * input_bytes) + 64, out);
}

// Consumes the first leg of `path`, and returns its position among the members of `parent`.
std::vector<node>::iterator read_path_leg(absl::string_view& path, node& parent, std::string& key) {
  static const RE2 path_leg(R"re(\.("(?:[^"\\]|\\.)*"|[^."\[]+)|\[(last)?(?:\s*-\s*)?(\d{0,9})\])re", RE2::Latin1);
  std::string from_end;
  std::string digits;
  if (!parent.is_container() || !RE2::Consume(&path, path_leg, &key, &from_end, &digits) ||
      key.empty() == parent.is_object()) {
    throw malformed_data_error("the path of a partial JSON update is not in the document");
  }
  auto& members = parent.children;
  if (!std::exchange(parent.is_expanded, true)) {
    for_each_member(parent, [&](auto member_key, std::uint8_t type, auto bytes) {
      members.push_back({type, bytes, std::string(member_key)});
    });
  }
  if (!parent.is_object()) {
    const std::size_t index =
        std::min(parse_number<std::size_t>(digits).value_or(0) + (from_end.empty() ? 0 : 1), members.size());
    return members.begin() + static_cast<std::ptrdiff_t>(from_end.empty() ? index : members.size() - index);
  }
  if (key.starts_with('"')) {
    boost::system::error_code error;
    const boost::json::value quoted = boost::json::parse(key, error);
    if (error) throw malformed_data_error("corrupt JSON path");
    key = quoted.as_string();
  }
  const auto get_sort_key = [](std::string_view name) { return std::pair(name.size(), name); };
  return std::ranges::lower_bound(members, get_sort_key(key), {},
                                  [&](const node& member) { return get_sort_key(member.key); });
}

void apply_change(byte_reader& changes, node& root) {
  enum : std::uint8_t { replace, insert, remove };
  const std::uint8_t operation = changes.read_byte();
  absl::string_view path = changes.read_bytes(read_packed_integer(changes));
  node content = operation == remove ? node{} : get_root_node(changes.read_bytes(read_packed_integer(changes)));
  if (operation > remove || !path.starts_with('$')) throw malformed_data_error("corrupt partial JSON update");
  path.remove_prefix(1);
  node* parent = &root;
  while (!path.empty()) {
    const auto position = read_path_leg(path, *parent, content.key);
    const bool exists = position != parent->children.end() && position->key == content.key;
    if (path.empty() && operation == insert && (!exists || !parent->is_object())) {
      parent->children.insert(position, std::move(content));
      return;
    }
    if (!exists) throw malformed_data_error("the path of a partial JSON update is not in the document");
    if (path.empty() && operation == remove) {
      parent->children.erase(position);
      return;
    }
    parent = &*position;
  }
  *parent = std::move(content);
}

}  // namespace

void print_binary_json(std::string_view document, std::string& out) {
  print_document(get_root_node(document), document.size(), out);
}

void print_patched_json(std::string_view document, std::string_view changes, std::string& out) {
  node root = get_root_node(document);
  for (byte_reader in(changes); !in.empty();) apply_change(in, root);
  print_document(root, document.size() + changes.size(), out);
}

}  // namespace penstock::mysql
