#include "schema/postgres/type_mapping.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/ddl/column_parser.hpp"
#include "schema/errors.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

struct builtin_type {
  wire_format format;
  std::string_view name;
  std::string_view aliases;  // space-separated; an underscore stands for a space in a name
  std::uint32_t oid;
  std::uint32_t array_oid;
};

// Indexed by wire_format.
constexpr auto builtin_types = std::to_array<builtin_type>({
    {wire_format::boolean, "boolean", "boolean bool", 16, 1000},
    {wire_format::int2, "smallint", "smallint int2", 21, 1005},
    {wire_format::int4, "integer", "integer int int4", 23, 1007},
    {wire_format::int8, "bigint", "bigint int8", 20, 1016},
    {wire_format::numeric, "numeric", "numeric decimal", 1700, 1231},
    {wire_format::float4, "real", "real float4", 700, 1021},
    {wire_format::float8, "double precision", "double_precision float8 float", 701, 1022},
    {wire_format::bit, "varbit", "bit", 1562, 1563},
    {wire_format::text, "text", "text varchar character_varying char character bpchar", 25, 1009},
    {wire_format::bytea, "bytea", "bytea", 17, 1001},
    {wire_format::date, "date", "date", 1082, 1182},
    {wire_format::timestamp, "timestamp", "timestamp timestamp_without_time_zone", 1114, 1115},
    {wire_format::timestamptz, "timestamptz", "timestamptz timestamp_with_time_zone", 1184, 1185},
    {wire_format::time, "time", "time time_without_time_zone", 1083, 1183},
    {wire_format::interval, "interval", "interval", 1186, 1187},
    {wire_format::json, "json", "json", 114, 199},
    {wire_format::jsonb, "jsonb", "jsonb", 3802, 3807},
    {wire_format::uuid, "uuid", "uuid", 2950, 2951},
    {wire_format::inet, "inet", "inet", 869, 1041},
});

target_type make_simple_type(wire_format format) {
  return {.format = format, .sql = std::string(builtin_types.at(std::to_underlying(format)).name)};
}

target_type make_numeric_type(std::uint32_t digits, std::uint32_t scale) {
  return {wire_format::numeric,
          scale == 0 ? fmt::format("numeric({})", digits) : fmt::format("numeric({},{})", digits, scale), digits,
          scale};
}

target_type make_sized_type(wire_format format, std::string_view name, std::uint32_t length) {
  return {.format = format, .sql = fmt::format("{}({})", name, length), .length = length};
}

target_type make_temporal_type(wire_format format, std::uint32_t scale) {
  return {.format = format, .sql = fmt::format("{}({})", make_simple_type(format).sql, scale), .scale = scale};
}

target_type map_integer_type(const column_type& source) {
  const std::uint32_t bytes = source.length + (source.is_unsigned ? 1 : 0);
  if (bytes > 8) return make_numeric_type(20, 0);
  if (bytes > 4) return make_simple_type(wire_format::int8);
  return make_simple_type(bytes > 2 ? wire_format::int4 : wire_format::int2);
}

// The keys of `types` that match `type`, most specific first: "decimal(10,2) unsigned", "decimal(10,2)", "decimal
// unsigned", "decimal".
std::array<std::string, 4> list_type_keys(const column_type& type) {
  std::string size;
  if (type.is_tinyint1) {
    size = "(1)";
  } else if (type.kind == type_kind::decimal) {
    size = fmt::format("({},{})", type.length, type.scale);
  } else if (is_one_of(type.name, "char varchar binary varbinary bit")) {
    size = fmt::format("({})", type.length);
  } else if (is_one_of(type.name, "datetime timestamp time")) {
    size = fmt::format("({})", type.scale);
  }
  const std::string sign = type.is_unsigned ? " unsigned" : "";
  return {type.name + size + sign, type.name + size, type.name + sign, type.name};
}

// The numeric type with the range of an integer type; any other type is returned unchanged.
target_type convert_to_numeric(const target_type& type) {
  if (type.format == wire_format::int2) return make_numeric_type(5, 0);
  if (type.format == wire_format::int4) return make_numeric_type(10, 0);
  return type.format == wire_format::int8 ? make_numeric_type(19, 0) : type;
}

std::optional<target_type> find_natural_supertype(const target_type& left, const target_type& right) {
  if (left == right) return left;
  if (right.format < left.format) return find_natural_supertype(right, left);
  if (is_integer(left.format) && is_integer(right.format)) return right;
  if ((is_integer(left.format) || left.format == wire_format::numeric) && right.format == wire_format::numeric) {
    const target_type left_numeric = convert_to_numeric(left);
    if (left_numeric.length == 0 || right.length == 0) return make_simple_type(wire_format::numeric);
    const std::uint32_t scale = std::max(left_numeric.scale.value_or(0), right.scale.value_or(0));
    return make_numeric_type(
        std::max(left_numeric.length - left_numeric.scale.value_or(0), right.length - right.scale.value_or(0)) + scale,
        scale);
  }
  if (right.format == wire_format::float8 &&
      (left.format == wire_format::float4 || left.format == wire_format::int2 || left.format == wire_format::int4))
    return right;
  if (left.format == wire_format::text && right.format == wire_format::text) {
    return left.length == 0 || right.length == 0
               ? make_simple_type(wire_format::text)
               : make_sized_type(wire_format::text, "varchar", std::max(left.length, right.length));
  }
  // A value without a time zone is interpreted as UTC.
  if (left.format == wire_format::date && is_datetime(right.format)) return right;
  if ((is_datetime(left.format) && is_datetime(right.format)) ||
      (left.format == wire_format::time && right.format == wire_format::time)) {
    if (left.scale.value_or(6) <= right.scale.value_or(6)) return right;
    return left.scale ? make_temporal_type(right.format, *left.scale) : make_simple_type(right.format);
  }
  return std::nullopt;
}

}  // namespace

bool is_integer(wire_format format) {
  return format == wire_format::int2 || format == wire_format::int4 || format == wire_format::int8;
}

bool is_number(wire_format format) { return format >= wire_format::int2 && format <= wire_format::float8; }

bool is_datetime(wire_format format) {
  return format == wire_format::date || format == wire_format::timestamp || format == wire_format::timestamptz;
}

target_type get_default_type(const column_type& source, const target_features& features) {
  using enum type_kind;
  switch (source.kind) {
    case integer: return map_integer_type(source);
    case year: return make_simple_type(wire_format::int2);
    case decimal: return make_numeric_type(source.length, source.scale);
    case float32: return make_simple_type(wire_format::float4);
    case float64: return make_simple_type(wire_format::float8);
    case bit:
      return source.length == 1 ? make_simple_type(wire_format::boolean)
                                : make_sized_type(wire_format::bit, "bit", source.length);
    case date: return make_simple_type(wire_format::date);
    case datetime: return make_temporal_type(wire_format::timestamp, source.scale);
    case timestamp: return make_temporal_type(wire_format::timestamptz, source.scale);
    case time: return make_simple_type(wire_format::interval);
    case fixed_text:
    case varchar: return make_sized_type(wire_format::text, "varchar", std::max(source.length, 1U));
    case text:
    case enumeration:
    case set: return make_simple_type(wire_format::text);
    case json: return make_simple_type(wire_format::jsonb);
    case json_text: return make_simple_type(wire_format::json);
    case uuid: return make_simple_type(wire_format::uuid);
    case inet4:
    case inet6: return make_simple_type(wire_format::inet);
    case geometry:
      return features.geometry ? target_type{.format = wire_format::geometry, .sql = features.geometry->sql}
                               : make_simple_type(wire_format::bytea);
    case vector:
      return features.vector ? target_type{.format = wire_format::vector, .sql = features.vector->sql}
                             : make_simple_type(wire_format::bytea);
    case fixed_binary:
    case varbinary:
    case blob: return make_simple_type(wire_format::bytea);
  }
  std::unreachable();
}

std::optional<target_type> find_configured_type(const column_type& source, const type_rules& rules) {
  if (rules.empty()) return std::nullopt;
  for (const std::string& type_key : list_type_keys(source)) {
    if (const auto found = rules.find(type_key); found != rules.end()) return parse_target_type(found->second);
  }
  return std::nullopt;
}

std::string canonicalize_source_type(std::string_view text) {
  const dialect server;
  const std::string definition = "c " + std::string(text);
  try {
    token_stream tokens(definition, server);
    const column_type type = parse_column(tokens).column.type;
    if (!tokens.at_end()) tokens.throw_expected("the end");
    return list_type_keys(type).at(text.contains('(') || type.is_tinyint1 ? 0 : 2);
  } catch (const syntax_error&) {
    throw usage_error(
        fmt::format("\"{}\" is not a MySQL type; use a type name such as tinyint(1) or int unsigned", text));
  }
}

target_type parse_target_type(std::string_view text) {
  static const RE2 grammar(
      R"re((?i)((?:(?:[a-z_][\w$]*|"(?:[^"]|"")+")\.?){1,2}(?: varying| precision)?) ?(?:\(([\w, -]+)\))?)re"
      R"re(( with(?:out)? time zone)?((?:\[\])*))re");
  std::string name;
  std::string modifier_list;
  std::string zone;
  std::string brackets;
  if (!RE2::FullMatch(trim(text), grammar, &name, &modifier_list, &zone, &brackets) || modifier_list.contains("--")) {
    throw usage_error(fmt::format("\"{}\" is not a PostgreSQL type; use a type name such as numeric(12,2)", text));
  }
  std::string alias = to_lower(name + zone);
  std::ranges::replace(alias, ' ', '_');
  const auto* builtin = std::ranges::find_if(
      builtin_types, [&](const builtin_type& candidate) { return is_one_of(alias, candidate.aliases); });
  const auto modifiers = split(modifier_list, ',');
  const auto parse_modifier = [&](std::size_t i) {
    return i < modifiers.size() ? parse_number<std::uint32_t>(trim(modifiers[i])) : std::nullopt;
  };
  const bool has_unknown_modifiers = !modifiers.empty() && (!parse_modifier(modifiers.size() - 1) || alias == "float");
  if (builtin == builtin_types.end() || !brackets.empty() || has_unknown_modifiers) {
    return {.format = wire_format::cast, .sql = std::string(trim(text))};
  }
  if (builtin->format == wire_format::bit)
    return make_sized_type(wire_format::bit, "bit", parse_modifier(0).value_or(1));
  if (is_one_of(alias, "char character"))
    return make_sized_type(wire_format::text, "char", parse_modifier(0).value_or(1));
  const auto first = parse_modifier(0);
  if (!first) return make_simple_type(builtin->format);
  if (builtin->format == wire_format::numeric) return make_numeric_type(*first, parse_modifier(1).value_or(0));
  return builtin->format == wire_format::text ? make_sized_type(wire_format::text, "varchar", *first)
                                              : make_temporal_type(builtin->format, *first);
}

target_type get_common_supertype(const target_type& left, const target_type& right) {
  const target_type fallback = left.format == wire_format::bytea || right.format == wire_format::bytea
                                   ? target_type{wire_format::bytea, "bytea"}
                                   : target_type{};
  return find_natural_supertype(left, right).value_or(fallback);
}

bool is_widening(const target_type& from, const target_type& to) {
  return find_natural_supertype(from, to) == to || (is_integer(from.format) && to == target_type{});
}

bool is_castable(const target_type& from, const target_type& to) {
  const auto is_exact = [](wire_format format) { return is_integer(format) || format == wire_format::numeric; };
  return is_widening(from, to) || (is_exact(from.format) && is_exact(to.format)) ||
         (is_datetime(from.format) && is_datetime(to.format)) ||
         (to.format == wire_format::text && (from.format == wire_format::text || is_integer(from.format)));
}

wire_type get_wire_type(wire_format format, const target_features& features) {
  if (format == wire_format::geometry || format == wire_format::vector) {
    const auto& type = format == wire_format::geometry ? features.geometry : features.vector;
    if (!type) {
      throw user_error(
          {.message = fmt::format("the task uses the {} extension, which is not installed in the target database",
                                  format == wire_format::geometry ? "postgis" : "vector"),
           .hint = "install it with CREATE EXTENSION"});
    }
    return {.sql = type->sql, .oid = type->oid, .array_oid = type->array_oid};
  }
  const builtin_type& type =
      builtin_types.at(std::to_underlying(format == wire_format::cast ? wire_format::text : format));
  return {.sql = std::string(type.name), .oid = type.oid, .array_oid = type.array_oid};
}

}  // namespace penstock
