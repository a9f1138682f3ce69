#include "schema/values/encoder.hpp"

#include <array>
#include <bit>
#include <limits>
#include <utility>

#include <arpa/inet.h>

#include "schema/text.hpp"
#include "schema/values/decimal.hpp"
#include "schema/values/json_text.hpp"

namespace penstock {
namespace {

constexpr std::int32_t days_from_1970_to_2000 = 10957;
constexpr std::int64_t microseconds_per_day = to_microseconds(24, 0, 0);

template <class target_integer, class source_integer>
conversion_status append_if_in_range(source_integer number, byte_buffer& out) {
  if (!std::in_range<target_integer>(number)) return conversion_status::out_of_range;
  out.append_big_endian(static_cast<target_integer>(number));
  return conversion_status::none;
}

template <class source_integer>
conversion_status append_integer(source_integer number, wire_format format, byte_buffer& out) {
  if (format == wire_format::int4) return append_if_in_range<std::int32_t>(number, out);
  if (format == wire_format::int2) return append_if_in_range<std::int16_t>(number, out);
  return append_if_in_range<std::int64_t>(number, out) == conversion_status::none ? conversion_status::none
                                                                                  : conversion_status::bigint_overflow;
}

// MySQL stores the SRID before the WKB. PostGIS expects EWKB: a flag in the type, followed by the SRID.
conversion_status append_geometry(std::string_view stored, byte_buffer& out) {
  constexpr std::size_t header_bytes = 9;
  if (stored.size() < header_bytes || stored[4] != 1) return conversion_status::out_of_range;
  out.append(stored.substr(4, 4));
  out.push_back(0x20);
  out.append(stored.substr(0, 4));
  out.append(stored.substr(header_bytes));
  return conversion_status::none;
}

conversion_status append_vector(std::string_view stored, byte_buffer& out) {
  constexpr std::size_t max_dimensions = 16000;
  if (stored.size() % 4 != 0 || stored.size() / 4 > max_dimensions) return conversion_status::out_of_range;
  out.append_big_endian(static_cast<std::uint32_t>(stored.size() / 4 << 16));
  for (byte_reader floats(stored); !floats.empty();) {
    out.append_big_endian(static_cast<std::uint32_t>(floats.read_little_endian(4)));
  }
  return conversion_status::none;
}

// Whether PostgreSQL would silently round or truncate `text` when casting it to `type`.
bool is_truncated_by(std::string_view type, std::string_view text) {
  constexpr std::size_t max_name_bytes = 63;
  if (equal_ignoring_case(type, "name")) return text.size() > max_name_bytes;
  if (type == "\"char\"") return text.size() > 1;
  const auto digits = equal_ignoring_case(type, "money") ? decimal_digits::parse(text) : std::nullopt;
  return digits && digits->fraction.size() > 2;
}

bool has_raw_bytes(const column_type& type) {
  return type.is_binary() || type.kind == type_kind::geometry || type.kind == type_kind::vector;
}

}  // namespace

value_encoder::value_encoder(column_type source, target_type target, const charset_source& charsets,
                             bool zero_date_as_null)
    : source_(std::move(source)),
      target_(std::move(target)),
      charset_(charsets(source_.is_text() ? source_.charset : "utf8mb4")),
      zero_date_as_null_(zero_date_as_null),
      checks_length_(target_.length != 0 &&
                     (!is_one_of(source_.name, "char varchar") || source_.length > target_.length)) {}

conversion_status value_encoder::encode(const value& input, byte_buffer& out) const {
  const auto* datetime = std::get_if<datetime_value>(&input);
  if (is_null(input) || (zero_date_as_null_ && datetime != nullptr && datetime->is_zero())) {
    out.append_big_endian(null_field);
    return conversion_status::none;
  }
  const std::size_t start = out.size();
  out.extend(4);
  const conversion_status status = encode_content(input, out);
  out.set_big_endian(start, static_cast<std::int32_t>(out.size() - start - 4));
  return status;
}

conversion_status value_encoder::encode_content(const value& input, byte_buffer& out) const {
  const auto* bytes = std::get_if<std::string_view>(&input);
  switch (target_.format) {
    case wire_format::int2:
    case wire_format::int4:
    case wire_format::int8: return encode_integer(input, out);
    case wire_format::text:
    case wire_format::cast: return encode_text(input, out);
    case wire_format::numeric: return encode_numeric(input, out);
    case wire_format::float4:
    case wire_format::float8: return encode_float(input, out);
    case wire_format::boolean: return encode_boolean(input, out);
    case wire_format::bit: return encode_bits(input, out);
    case wire_format::date:
    case wire_format::timestamp:
    case wire_format::timestamptz: return encode_datetime(input, out);
    case wire_format::time:
    case wire_format::interval: return encode_time(input, out);
    case wire_format::json:
    case wire_format::jsonb: return encode_json(input, out);
    case wire_format::uuid: return encode_uuid(input, out);
    case wire_format::inet: return encode_inet(input, out);
    case wire_format::geometry:
      return bytes != nullptr ? append_geometry(*bytes, out) : conversion_status::out_of_range;
    case wire_format::vector: return bytes != nullptr ? append_vector(*bytes, out) : conversion_status::out_of_range;
    case wire_format::bytea:
      bytes != nullptr ? out.append(*bytes) : out.append(format_as_text(input));
      return conversion_status::none;
  }
  std::unreachable();
}

std::string value_encoder::format_as_text(const value& input) const {
  if (const auto* number = std::get_if<double>(&input))
    return format_plain_notation(*number, source_.kind == type_kind::float32);
  return charset_->convert(to_text(input, source_));
}

std::string value_encoder::display(const value& input) const {
  const auto* bytes = std::get_if<std::string_view>(&input);
  if (bytes == nullptr) return charset().convert(to_text(input, source_));
  return has_raw_bytes(source_) ? "0x" + to_hex(*bytes) : format_as_text(input);
}

conversion_status value_encoder::encode_integer(const value& input, byte_buffer& out) const {
  if (const auto* number = std::get_if<std::int64_t>(&input)) return append_integer(*number, target_.format, out);
  if (const auto* number = std::get_if<std::uint64_t>(&input); number != nullptr && !source_.has_enum_values()) {
    return append_integer(*number, target_.format, out);
  }
  const std::string text = format_as_text(input);
  const auto digits = decimal_digits::parse(text);
  if (!digits || !digits->fraction.empty()) return conversion_status::out_of_range;
  const auto number = parse_number<std::int64_t>((digits->negative ? "-0" : "0") + std::string(digits->whole));
  return number ? append_integer(*number, target_.format, out) : conversion_status::out_of_range;
}

conversion_status value_encoder::encode_numeric(const value& input, byte_buffer& out) const {
  std::string converted;
  if (source_.kind != type_kind::decimal) converted = format_as_text(input);
  const auto digits =
      decimal_digits::parse(source_.kind == type_kind::decimal ? std::get<std::string_view>(input) : converted);
  if (!digits) return conversion_status::out_of_range;
  const std::size_t source_scale = source_.kind == type_kind::decimal ? source_.scale : digits->fraction.size();
  const std::size_t scale = target_.scale ? *target_.scale : source_scale;
  constexpr std::size_t max_digits = 16383;
  if (digits->fraction.size() > scale ||
      digits->whole.size() + scale > (target_.length != 0 ? target_.length : max_digits)) {
    return conversion_status::out_of_range;
  }
  digits->append_numeric(scale, out);
  return conversion_status::none;
}

conversion_status value_encoder::encode_float(const value& input, byte_buffer& out) const {
  const bool is_single_precision = target_.format == wire_format::float4;
  double number = 0;
  if (const auto* typed_value = std::get_if<double>(&input);
      typed_value != nullptr && (!is_single_precision || source_.kind == type_kind::float32)) {
    number = *typed_value;
  } else {
    // The value is representable if it converts back to the same digits.
    const std::string text = format_as_text(input);
    number = parse_number<double>(text).value_or(0);
    const std::string round_trip_text = format_plain_notation(number, is_single_precision);
    const auto digits = decimal_digits::parse(text);
    if (!digits || digits != decimal_digits::parse(round_trip_text)) return conversion_status::out_of_range;
  }
  is_single_precision ? out.append_big_endian(std::bit_cast<std::uint32_t>(static_cast<float>(number)))
                      : out.append_big_endian(std::bit_cast<std::uint64_t>(number));
  return conversion_status::none;
}

conversion_status value_encoder::encode_boolean(const value& input, byte_buffer& out) const {
  const std::string text = format_as_text(input);
  const bool is_true = text == "1" || (text != "0" && is_one_of(text, "t true y yes on"));
  out.push_back(is_true ? 1 : 0);
  return is_true || text == "0" || is_one_of(text, "f false n no off") ? conversion_status::none
                                                                       : conversion_status::out_of_range;
}

conversion_status value_encoder::encode_bits(const value& input, byte_buffer& out) const {
  const auto* typed_value = std::get_if<std::uint64_t>(&input);
  const auto number = typed_value != nullptr ? *typed_value : parse_number<std::uint64_t>(format_as_text(input));
  const std::uint32_t bits = target_.length;
  if (!number || bits > 64 || std::cmp_greater(std::bit_width(*number), bits)) return conversion_status::out_of_range;
  out.append_big_endian(bits);
  out.append_big_endian(*number << (64 - bits));
  out.truncate(out.size() - 8 + ((bits + 7) / 8));
  return conversion_status::none;
}

conversion_status value_encoder::encode_text(const value& input, byte_buffer& out) const {
  const std::size_t start = out.size();
  const conversion_status status = source_.is_text() || source_.kind == type_kind::json
                                       ? charset_->convert(std::get<std::string_view>(input), out)
                                       : charset_->convert(to_text(input, source_), out);
  if (status != conversion_status::none && has_raw_bytes(source_)) return conversion_status::out_of_range;
  if (target_.format == wire_format::cast && is_truncated_by(target_.sql, out.view().substr(start)))
    return conversion_status::out_of_range;
  if (checks_length_ && out.size() - start > target_.length) {
    const auto character_count =
        std::ranges::count_if(out.view().substr(start), [](char byte) { return (byte & 0xC0) != 0x80; });
    if (std::cmp_greater(character_count, target_.length)) return conversion_status::out_of_range;
  }
  return status;
}

conversion_status value_encoder::encode_json(const value& input, byte_buffer& out) const {
  const bool is_jsonb = target_.format == wire_format::jsonb;
  if (is_jsonb) out.push_back(1);  // jsonb format version
  const std::size_t start = out.size();
  conversion_status status = encode_text(input, out);
  const auto replace_output = [&](const std::string& text, conversion_status reason) {
    out.truncate(start);
    out.append(text);
    status = reason;
  };
  if (source_.kind != type_kind::json && !is_json(out.view().substr(start), is_jsonb)) {
    // MariaDB's JSON validation is less strict than PostgreSQL's, and can be disabled.
    if (source_.kind != type_kind::json_text) return conversion_status::out_of_range;
    replace_output(quote_json_string(out.view().substr(start)), conversion_status::invalid_json);
  }
  if (source_.kind == type_kind::json && out.view().substr(start).contains('\n')) {
    // MySQL 5.7 leaves the line breaks of base64 unescaped.
    replace_output(join(split(out.view().substr(start), '\n'), "\\n"), status);
  }
  if (is_jsonb && out.view().substr(start).contains("\\u0000")) {
    std::string text(out.view().substr(start));
    if (replace_escaped_nul(text)) replace_output(text, conversion_status::nul_character);
  }
  return status;
}

bool value_encoder::fits_target_scale(std::int64_t microseconds) const {
  static constexpr std::array<std::int64_t, 7> units{1'000'000, 100'000, 10'000, 1000, 100, 10, 1};
  const std::uint32_t scale = target_.scale.value_or(6);
  return scale >= 6 || microseconds % units.at(scale) == 0;
}

conversion_status value_encoder::encode_datetime(const value& input, byte_buffer& out) const {
  datetime_value datetime;
  if (const auto* typed_value = std::get_if<datetime_value>(&input)) {
    datetime = *typed_value;
  } else {
    try {
      const std::string text = format_as_text(input);
      datetime = parse_datetime(text);
      const bool is_plain = to_text(datetime, 6, true).starts_with(text);
      if (!is_plain || !datetime.to_unix_days() || datetime.microseconds >= microseconds_per_day)
        return conversion_status::out_of_range;
    } catch (const malformed_data_error&) {
      return conversion_status::out_of_range;
    }
  }
  const auto days = datetime.to_unix_days();
  if (target_.format == wire_format::date) {
    if (days && datetime.microseconds != 0) return conversion_status::out_of_range;
    out.append_big_endian(days ? *days - days_from_1970_to_2000 : std::numeric_limits<std::int32_t>::min());
  } else {
    if (days && !fits_target_scale(datetime.microseconds)) return conversion_status::out_of_range;
    out.append_big_endian(days ? ((*days - days_from_1970_to_2000) * microseconds_per_day) + datetime.microseconds
                               : std::numeric_limits<std::int64_t>::min());
  }
  return days || datetime.is_zero() ? conversion_status::none : conversion_status::invalid_date;
}

conversion_status value_encoder::encode_time(const value& input, byte_buffer& out) const {
  const auto* duration = std::get_if<time_value>(&input);
  if (duration == nullptr || !fits_target_scale(duration->microseconds)) return conversion_status::out_of_range;
  out.append_big_endian(duration->microseconds);
  if (target_.format == wire_format::interval) {
    out.append_big_endian<std::int64_t>(0);  // days and months
    return conversion_status::none;
  }
  return duration->microseconds >= 0 && duration->microseconds <= microseconds_per_day
             ? conversion_status::none
             : conversion_status::out_of_range;
}

conversion_status value_encoder::encode_uuid(const value& input, byte_buffer& out) const {
  constexpr std::size_t uuid_bytes = 16;
  const auto* bytes = std::get_if<std::string_view>(&input);
  if (bytes != nullptr && !source_.is_text() && bytes->size() == uuid_bytes) {
    out.append(*bytes);
    return conversion_status::none;
  }
  std::string digits = to_lower(format_as_text(input));
  std::erase(digits, '-');
  if (digits.size() != 2 * uuid_bytes || digits.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return conversion_status::out_of_range;
  }
  out.append(from_hex(digits));
  return conversion_status::none;
}

conversion_status value_encoder::encode_inet(const value& input, byte_buffer& out) const {
  std::array<char, 16> parsed{};
  std::string_view address;
  if (const auto* bytes = std::get_if<std::string_view>(&input); bytes != nullptr && !source_.is_text()) {
    address = *bytes;
  } else if (const std::string text = format_as_text(input); inet_pton(AF_INET, text.c_str(), parsed.data()) == 1) {
    address = {parsed.data(), 4};
  } else if (inet_pton(AF_INET6, text.c_str(), parsed.data()) == 1) {
    address = {parsed.data(), parsed.size()};
  }
  if (address.size() != 4 && address.size() != 16) return conversion_status::out_of_range;
  // Address family, prefix length, is_cidr flag, address length.
  out.append(std::string_view(address.size() == 4 ? "\x02\x20\x00\x04" : "\x03\x80\x00\x10", 4));
  out.append(address);
  return conversion_status::none;
}

}  // namespace penstock
