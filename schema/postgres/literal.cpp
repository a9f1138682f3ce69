#include "schema/postgres/literal.hpp"

#include <algorithm>
#include <array>

#include <arpa/inet.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/text.hpp"
#include "schema/values/decimal.hpp"

namespace penstock {
namespace {

using enum type_kind;

std::optional<std::uint64_t> find_enum_number(const std::string& literal, const column_type& type) {
  const auto find_index = [&](std::string_view enum_value) -> std::optional<std::uint64_t> {
    auto found = std::ranges::find(type.enum_values, enum_value);
    if (found == type.enum_values.end()) {
      found = std::ranges::find_if(type.enum_values,
                                   [&](const auto& candidate) { return equal_ignoring_case(candidate, enum_value); });
    }
    return found == type.enum_values.end() ? std::nullopt
                                           : std::optional<std::uint64_t>(found - type.enum_values.begin());
  };
  if (type.kind == enumeration) return find_index(literal).transform([](std::uint64_t index) { return index + 1; });
  std::uint64_t mask = 0;
  for (const std::string& member : split(literal, ',')) {
    const auto index = find_index(member);
    if (!index) return std::nullopt;
    mask |= std::uint64_t{1} << *index;
  }
  return mask;
}

// The server silently cuts the trailing spaces that exceed the length of a VARCHAR.
void remove_excess_spaces(std::string& utf8, std::size_t max_character_count) {
  auto character_count =
      static_cast<std::size_t>(std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; }));
  for (; character_count > max_character_count && utf8.ends_with(' '); --character_count) utf8.pop_back();
}

// Empty if the number is out of the type's range, where the server would store the nearest limit.
std::optional<value> parse_integer(const std::string& literal, const column_type& type) {
  const std::uint32_t unused_bit_count = 64 - (8 * type.length);
  if (type.is_unsigned) {
    const auto number = parse_number<std::uint64_t>(literal);
    return number && *number <= UINT64_MAX >> unused_bit_count ? std::optional<value>(*number) : std::nullopt;
  }
  const auto number = parse_number<std::int64_t>(literal);
  const std::int64_t maximum = INT64_MAX >> unused_bit_count;
  return number && *number <= maximum && *number >= -maximum - 1 ? std::optional<value>(*number) : std::nullopt;
}

std::optional<value> parse_scalar(const std::string& literal, const column_type& type, bool is_number) {
  static const RE2 iso_datetime(R"(\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(?:\.(\d*?)0*)?)?)");
  static const RE2 iso_time(R"(-?\d{2,3}:\d\d:\d\d(?:\.(\d*?)0*)?)");
  std::string fraction;
  if (type.is_datetime()) {
    if (literal == "0") return datetime_value{};
    if (!RE2::FullMatch(literal, iso_datetime, &fraction) || fraction.size() > type.scale) return std::nullopt;
    return parse_datetime(type.kind == date ? literal.substr(0, 10) : literal);
  }
  switch (type.kind) {
    case time:
      if (literal == "0") return time_value{};
      if (!RE2::FullMatch(literal, iso_time, &fraction) || fraction.size() > type.scale) return std::nullopt;
      return parse_time(literal);
    case float32:
    case float64: {
      const auto digits = decimal_digits::parse(literal);
      if (type.length != 0 && (!digits || digits->fraction.size() > type.scale)) return std::nullopt;
      return parse_number<double>(literal).transform(
          [&](double number) { return type.kind == float32 ? static_cast<float>(number) : number; });
    }
    case enumeration:
    case set: return is_number ? std::nullopt : find_enum_number(literal, type);
    case bit: return is_number ? parse_number<std::uint64_t>(literal) : std::nullopt;
    case year: {
      const std::int64_t number = parse_number<std::int64_t>(literal).value_or(0);
      return number > 1900 || literal == "0000" ? std::optional<value>(number) : std::nullopt;
    }
    case integer: return parse_integer(literal, type);
    default: return std::nullopt;
  }
}

}  // namespace

column_type constant_value::get_type(const source_column& column) {
  column_type type = column.type;
  if (type.is_text()) type.charset = "utf8mb4";
  return type;
}

constant_value constant_value::get_zero_value(const column_type& type) {
  if (type.is_datetime()) return from_value(datetime_value{});
  switch (type.kind) {
    case time: return from_value(time_value{});
    case float32:
    case float64: return from_value(0.0);
    case decimal: return from_bytes("0");
    case enumeration: return from_value(std::uint64_t{1});
    case set:
    case bit: return from_value(std::uint64_t{0});
    case integer:
    case year: return type.is_unsigned ? from_value(std::uint64_t{0}) : from_value(std::int64_t{0});
    case json: return from_bytes("null");
    case fixed_binary: return from_bytes(std::string(type.length, '\0'));
    case inet4: return from_bytes(std::string(4, '\0'));
    case uuid:
    case inet6: return from_bytes(std::string(16, '\0'));
    default: return from_bytes("");
  }
}

std::optional<constant_value> constant_value::from_text(std::string literal, const column_type& type, bool is_number) {
  if (type.is_text() || type.is_binary()) {
    if (is_number && std::to_string(parse_number<std::int64_t>(literal).value_or(0)) != literal) return std::nullopt;
    if (type.kind == fixed_text) literal.erase(literal.find_last_not_of(' ') + 1);
    if (type.kind == varchar) remove_excess_spaces(literal, type.length);
    if (type.kind == fixed_binary) literal.resize(type.length);
    return from_bytes(std::move(literal));
  }
  if (type.kind == json && !is_number) return from_bytes(std::move(literal));
  if (type.kind == decimal) {
    const auto digits = decimal_digits::parse(literal);
    if (!digits || digits->fraction.size() > type.scale) return std::nullopt;
    return from_bytes(fmt::format("{}{:0>1}{}{:0<{}}", digits->negative ? "-" : "", digits->whole,
                                  type.scale == 0 ? "" : ".", digits->fraction, type.scale));
  }
  if (type.kind == uuid && literal.size() == 36) {
    std::erase(literal, '-');
    return from_bytes(from_hex(literal));
  }
  if (type.kind == inet4 || type.kind == inet6) {
    std::string address(type.kind == inet4 ? 4 : 16, '\0');
    if (inet_pton(type.kind == inet4 ? AF_INET : AF_INET6, literal.c_str(), address.data()) != 1) return std::nullopt;
    return from_bytes(address);
  }
  return parse_scalar(literal, type, is_number).transform(from_value);
}

std::optional<constant_value> constant_value::from_default(const source_column& column) {
  const column_type& type = column.type;
  const std::string& literal = column.default_value.text;
  switch (column.default_value.kind) {
    case default_kind::none: return column.nullable ? from_value({}) : get_zero_value(type);
    case default_kind::text:
    case default_kind::number: return from_text(literal, type, column.default_value.kind == default_kind::number);
    case default_kind::hex: {
      const std::string bytes = from_hex(literal);
      if (type.kind == bit || type.kind == integer) {
        if (bytes.size() > 8) return std::nullopt;
        return from_text(std::to_string(byte_reader(bytes).read_big_endian(bytes.size())), type, true);
      }
      const bool is_utf8 = type.charset.starts_with("utf8") || type.charset == "binary";
      return type.is_binary() || is_utf8 ? from_text(bytes, type, false) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

std::optional<std::string> format_postgres_literal(const constant_value& constant, const source_column& column,
                                                   const target_type& type, bool zero_date_as_null) {
  const value_encoder encoder(
      constant_value::get_type(column), type, [](const auto&) { return std::make_shared<charset>(); },
      zero_date_as_null);
  const value input = constant.get();
  byte_buffer field;
  if (encoder.encode(input, field) > conversion_status::invalid_json) return std::nullopt;
  if (is_null_field(field.view())) return "NULL";
  const std::string_view content = field.view().substr(4);
  const auto* datetime = std::get_if<datetime_value>(&input);
  switch (type.format) {
    case wire_format::boolean: return content[0] != 0 ? "true" : "false";
    case wire_format::bytea: return fmt::format("'\\x{}'", to_hex(content));
    case wire_format::geometry:
    case wire_format::uuid: return quote_postgres_string(to_hex(content));
    case wire_format::vector: return std::nullopt;
    case wire_format::bit:
      return fmt::format("B'{:0{}b}'", parse_number<std::uint64_t>(encoder.display(input)).value_or(0), type.length);
    case wire_format::text:
    case wire_format::json:
    case wire_format::cast: return quote_postgres_string(content);
    case wire_format::jsonb: return quote_postgres_string(content.substr(1));
    case wire_format::date:
    case wire_format::timestamp:
    case wire_format::timestamptz:
      if (datetime != nullptr && !datetime->to_unix_days()) return "'-infinity'";
      return quote_postgres_string(encoder.display(input) + (type.format == wire_format::timestamptz ? " UTC" : ""));
    case wire_format::float8:
      if (const auto* number = std::get_if<double>(&input)) return fmt::format("'{}'", *number);
      [[fallthrough]];
    default: {
      // Unquoted where that is exact, so that the default reads naturally in the catalog.
      const std::string displayed = encoder.display(input);
      return column.type.is_number() && type.format != wire_format::float4 && !displayed.starts_with('-')
                 ? displayed
                 : quote_postgres_string(displayed);
    }
  }
}

}  // namespace penstock
