#include "schema/sql/literals.hpp"

#include <fmt/format.h>

#include "schema/text.hpp"

namespace penstock {
namespace {

using enum type_kind;

// Uses the alias "utf8", because not every server accepts "utf8mb3" in a collation name.
std::string get_portable_name(std::string name) { return name.starts_with("utf8mb3") ? name.erase(4, 3) : name; }

std::string get_cast_type(const column_type& type) {
  switch (type.kind) {
    case integer: return type.is_unsigned ? "UNSIGNED" : "SIGNED";
    case year:
    case bit: return "UNSIGNED";
    case decimal: return fmt::format("DECIMAL({},{})", type.length, type.scale);
    case datetime:
    case timestamp: return fmt::format("DATETIME({})", type.scale);
    case time: return fmt::format("TIME({})", type.scale);
    case date:
    case json:
    case uuid:
    case inet4:
    case inet6: return type.name;
    default: return "";
  }
}

}  // namespace

std::string format_mysql_literal(const value& input, const column_type& type) {
  if (is_null(input)) return "NULL";
  if (const auto* number = std::get_if<std::uint64_t>(&input)) return std::to_string(*number);
  if (const auto* number = std::get_if<double>(&input)) return fmt::format("{:.17e}", *number);
  std::string formatted = to_text(input, type);
  if (type.is_number()) return formatted;
  if (type.is_text() || type.kind == json) {
    return fmt::format("_{} x'{}'", type.kind == json ? "utf8mb4" : get_portable_name(type.charset), to_hex(formatted));
  }
  if (type.is_binary() || type.kind == geometry || type.kind == vector)
    return fmt::format("_binary x'{}'", to_hex(formatted));
  return quote_mysql_string(formatted);
}

std::string format_mysql_collation_cast(std::string_view sql, const column_type& type) {
  return fmt::format("CONVERT({} USING {}) COLLATE {}", sql, get_portable_name(type.charset),
                     quote_mysql_identifier(get_portable_name(type.collation)));
}

std::string format_mysql_collated_text(std::string_view utf8, const column_type& type) {
  return format_mysql_collation_cast(fmt::format("_utf8mb4 x'{}'", to_hex(utf8)), type);
}

std::string format_mysql_typed_value(const value& input, const column_type& type) {
  if (type.has_enum_values() && !is_null(input)) return format_mysql_collated_text(to_text(input, type), type);
  const std::string literal = format_mysql_literal(input, type);
  if (type.is_text() || type.has_enum_values()) {
    const std::string text =
        is_null(input) ? fmt::format("CONVERT(NULL USING {})", get_portable_name(type.charset)) : literal;
    return text + " COLLATE " + quote_mysql_identifier(get_portable_name(type.collation));
  }
  const std::string cast = get_cast_type(type);
  return cast.empty() ? literal : fmt::format("CAST({} AS {})", literal, cast);
}

}  // namespace penstock
