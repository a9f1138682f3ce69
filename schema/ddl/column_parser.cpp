#include "schema/ddl/column_parser.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "schema/text.hpp"

namespace penstock {
namespace {

using enum type_kind;

struct type_alias {
  std::string_view words;
  std::string_view name;
  type_kind kind;
  std::uint32_t length = 0;
};

// A type name that is a prefix of another comes after it.
constexpr auto type_aliases = std::to_array<type_alias>({
    {"tinyint", "tinyint", integer, 1},
    {"int1", "tinyint", integer, 1},
    {"bool", "tinyint", integer, 1},
    {"boolean", "tinyint", integer, 1},
    {"smallint", "smallint", integer, 2},
    {"int2", "smallint", integer, 2},
    {"mediumint", "mediumint", integer, 3},
    {"middleint", "mediumint", integer, 3},
    {"int3", "mediumint", integer, 3},
    {"int", "int", integer, 4},
    {"integer", "int", integer, 4},
    {"int4", "int", integer, 4},
    {"bigint", "bigint", integer, 8},
    {"int8", "bigint", integer, 8},
    {"serial", "bigint", integer, 8},
    {"decimal", "decimal", decimal, 10},
    {"dec", "decimal", decimal, 10},
    {"numeric", "decimal", decimal, 10},
    {"fixed", "decimal", decimal, 10},
    {"float", "float", float32},
    {"float4", "float", float32},
    {"double precision", "double", float64},
    {"double", "double", float64},
    {"float8", "double", float64},
    {"real", "double", float64},
    {"bit", "bit", bit, 1},
    {"year", "year", year},
    {"date", "date", date},
    {"datetime", "datetime", datetime},
    {"timestamp", "timestamp", timestamp},
    {"time", "time", time},
    {"varchar", "varchar", varchar},
    {"varcharacter", "varchar", varchar},
    {"nvarchar", "varchar", varchar},
    {"nchar varchar", "varchar", varchar},
    {"nchar varying", "varchar", varchar},
    {"char varying", "varchar", varchar},
    {"character varying", "varchar", varchar},
    {"char", "char", fixed_text, 1},
    {"character", "char", fixed_text, 1},
    {"nchar", "char", fixed_text, 1},
    {"binary", "binary", fixed_binary, 1},
    {"varbinary", "varbinary", varbinary},
    {"tinyblob", "tinyblob", blob, 1},
    {"blob", "blob", blob, 2},
    {"mediumblob", "mediumblob", blob, 3},
    {"long varbinary", "mediumblob", blob, 3},
    {"longblob", "longblob", blob, 4},
    {"tinytext", "tinytext", text, 1},
    {"text", "text", text, 2},
    {"mediumtext", "mediumtext", text, 3},
    {"long varchar", "mediumtext", text, 3},
    {"long", "mediumtext", text, 3},
    {"longtext", "longtext", text, 4},
    {"enum", "enum", enumeration},
    {"set", "set", set},
    {"json", "json", json},
    {"geometry", "geometry", geometry},
    {"point", "point", geometry},
    {"linestring", "linestring", geometry},
    {"polygon", "polygon", geometry},
    {"multipoint", "multipoint", geometry},
    {"multilinestring", "multilinestring", geometry},
    {"multipolygon", "multipolygon", geometry},
    {"geometrycollection", "geometrycollection", geometry},
    {"geomcollection", "geometrycollection", geometry},
    {"vector", "vector", vector, 2048},
    {"uuid", "uuid", uuid},
    {"inet4", "inet4", inet4},
    {"inet6", "inet6", inet6},
});

// Placeholder for the BINARY attribute until the character set is known.
constexpr std::string_view any_binary_collation = "_bin";

std::string resolve_charset_alias(std::string_view name, const dialect& server) {
  const std::string lower_case_name = to_lower(name);
  return server.utf8_means_utf8mb4 && get_collation_charset(lower_case_name) == "utf8"
             ? "utf8mb4" + lower_case_name.substr(4)
             : canonicalize_charset_name(name);
}

std::string parse_string(token_stream& tokens) {
  if (tokens.peek().kind == token_kind::word && tokens.peek().text.starts_with('_')) tokens.next();
  if (tokens.peek().kind == token_kind::hex) return from_hex(tokens.next().text);
  if (tokens.peek().kind != token_kind::string) tokens.throw_expected("a string");
  std::string text;
  while (tokens.peek().kind == token_kind::string) text += tokens.next().text;
  return text;
}

void parse_enum_values(token_stream& tokens, column_type& type) {
  do {
    // Hexadecimal bytes are in the column's character set; only SHOW CREATE TABLE is sure to print UTF-8.
    if (tokens.get_mode().is_logged && tokens.peek().kind != token_kind::string)
      tokens.throw_expected("a quoted ENUM or SET value");
    std::string enum_value = parse_string(tokens);
    enum_value.erase(enum_value.find_last_not_of(' ') + 1);
    type.enum_values.push_back(std::move(enum_value));
  } while (tokens.accept(","));
}

// Returns the first number, which for an integer type is its display width.
std::uint32_t parse_type_parameters(token_stream& tokens, column_type& type) {
  constexpr std::uint32_t float_precision_bits = 24;
  const std::uint32_t first = tokens.read_uint32();
  const bool has_scale = tokens.accept(",");
  if (has_scale) type.scale = tokens.read_uint32();
  switch (type.kind) {
    case integer: type.is_tinyint1 = type.length == 1 && first == 1; break;
    case year: type.length = first == 2 ? 2 : 0; break;
    case datetime:
    case timestamp:
    case time: type.scale = first; break;
    case text:
    case blob: type.name = std::to_string(first); break;  // resolve_collation turns the length into a type
    case float32:
    case float64:
      if (has_scale) type.length = first;
      if (!has_scale && first > float_precision_bits) type = {.kind = float64, .name = "double"};
      break;
    default:
      if (first != 0 || type.kind != decimal) type.length = first;
  }
  return first;
}

// The width to which ZEROFILL pads a number. `display_width` is the declared one, or 0.
std::uint32_t get_zerofill_width(const column_type& type, std::uint32_t display_width) {
  static constexpr std::array<std::uint32_t, 9> widths_by_bytes{0, 3, 5, 8, 10, 0, 0, 0, 20};
  switch (type.kind) {
    case integer: return display_width != 0 ? display_width : widths_by_bytes.at(type.length);
    case decimal: return type.length + (type.scale > 0 ? 1 : 0);
    case float32: return type.length != 0 ? type.length : 12;
    case float64: return type.length != 0 ? type.length : 22;
    default: return 0;
  }
}

column_type parse_type(token_stream& tokens) {
  const bool is_national = tokens.accept("national") || tokens.peek().is_any("nchar nvarchar");
  const token& first = tokens.peek();
  const auto* alias =
      std::ranges::find_if(type_aliases, [&](const auto& candidate) { return tokens.accept(candidate.words); });
  if (alias == type_aliases.end()) tokens.throw_expected("a supported column type");
  column_type type{.kind = alias->kind, .name = std::string(alias->name), .length = alias->length};
  if (first.is("real") && tokens.get_mode().real_as_float) type = {.kind = float32, .name = "float"};
  if (type.kind == json && tokens.get_server().is_mariadb) {
    type = {.kind = json_text, .name = "json", .length = 4, .charset = "utf8mb4", .collation = "utf8mb4_bin"};
  }
  type.is_tinyint1 = first.is_any("bool boolean");
  if (is_national) type.charset = "utf8mb3";
  std::uint32_t display_width = 0;
  if (tokens.accept("(")) {
    if (type.has_enum_values()) {
      parse_enum_values(tokens, type);
    } else {
      display_width = parse_type_parameters(tokens, type);
    }
    tokens.expect(")");
  }
  while (tokens.peek().is_any("signed unsigned zerofill")) {
    const token& attribute = tokens.next();
    if (attribute.is("zerofill")) type.zerofill_width = get_zerofill_width(type, display_width);
    if (attribute.is("signed")) continue;
    type.is_unsigned = true;
    type.is_tinyint1 = false;
  }
  return type;
}

bool parse_type_attribute(token_stream& tokens, column_type& type) {
  if (tokens.accept("character set") || tokens.accept("char set") || tokens.accept("charset")) {
    type.charset = parse_charset_name(tokens);
  } else if (tokens.accept("collate")) {
    type.collation = parse_charset_name(tokens);
  } else if (tokens.accept("binary")) {
    type.collation = any_binary_collation;
  } else if (tokens.accept("ascii")) {
    type.charset = "latin1";
  } else if (tokens.accept("unicode")) {
    type.charset = "ucs2";
  } else if (tokens.accept("byte")) {
    type.charset = "binary";
  } else {
    return false;
  }
  return true;
}

// Skips an attribute that affects neither the values nor the target table.
bool skip_storage_attribute(token_stream& tokens) {
  if (tokens.accept_any("column_format storage srid engine_attribute secondary_engine_attribute ref_system_id")) {
    tokens.accept("=");
    tokens.next();
    return true;
  }
  if (tokens.accept("compressed")) {
    if (tokens.accept("=")) tokens.next();
    return true;
  }
  return tokens.accept_any("visible invisible") || tokens.accept("not secondary") ||
         tokens.accept("with system versioning") || tokens.accept("without system versioning");
}

void parse_generated_clause(token_stream& tokens, source_column& column) {
  if (tokens.accept("row")) {
    column.is_period_end = tokens.next().is("end");
    return;
  }
  column.generated = tokens.read_group();
  column.is_virtual = !tokens.accept_any("stored persistent");
  tokens.accept("virtual");
}

bool is_json_check(const check_constraint& check, const source_column& column, const dialect& server) {
  token_stream tokens(check.expression, server);
  return tokens.accept("json_valid (") && tokens.peek().is_name() &&
         equal_ignoring_case(tokens.read_name(), column.name) && tokens.accept(")") && tokens.at_end();
}

bool parse_constraint_attribute(token_stream& tokens, column_definition& result) {
  if (tokens.accept("primary key") || tokens.accept("key")) {
    result.primary = true;
  } else if (tokens.accept("unique")) {
    tokens.accept("key");
    result.unique = true;
  } else if (tokens.accept("references")) {
    // MariaDB and MySQL 9 create a foreign key for an inline REFERENCES. Older MySQL ignores it.
    if (tokens.get_server().is_mariadb || tokens.get_server().version >= 90000)
      tokens.throw_expected("a separate FOREIGN KEY clause");
    foreign_key ignored;
    parse_references(tokens, "", ignored);
  } else if (tokens.peek_sequence("constraint") || tokens.peek_sequence("check")) {
    const std::string name = tokens.accept("constraint") && !tokens.peek_sequence("check") ? tokens.read_name() : "";
    tokens.expect("check");
    check_constraint check = parse_check(tokens, name);
    column_type& type = result.column.type;
    if (type.is_text() && tokens.get_server().is_mariadb && is_json_check(check, result.column, tokens.get_server())) {
      type.kind = json_text;
      type.name = "json";
      type.length = 4;
    } else {
      result.checks.push_back(std::move(check));
    }
  } else {
    return false;
  }
  return true;
}

void apply_serial(column_definition& result) {
  result.column.auto_increment = true;
  result.unique = true;
}

bool parse_attribute(token_stream& tokens, column_definition& result) {
  source_column& column = result.column;
  if (tokens.peek_sequence("not null") || tokens.peek_sequence("null")) {
    column.nullable = !tokens.accept("not");
    result.has_explicit_nullability = tokens.accept("null");
  } else if (tokens.accept("default")) {
    result.written_default = parse_default(tokens);
    column.default_value = result.written_default.get_value(column.type);
  } else if (tokens.accept("on update")) {
    column.on_update_now = parse_default(tokens).value.kind == default_kind::now;
  } else if (tokens.accept("auto_increment")) {
    column.auto_increment = true;
  } else if (tokens.accept("serial default value")) {
    apply_serial(result);
  } else if (tokens.accept("comment")) {
    column.comment = parse_string(tokens);
  } else if (tokens.accept("generated always as") || tokens.accept("as")) {
    parse_generated_clause(tokens, column);
  } else {
    return parse_type_attribute(tokens, column.type) || parse_constraint_attribute(tokens, result) ||
           skip_storage_attribute(tokens);
  }
  return true;
}

std::string convert_bits_to_hex(std::string bits) {
  bits.insert(0, (8 - (bits.size() % 8)) % 8, '0');
  std::string bytes;
  for (std::size_t i = 0; i < bits.size(); i += 8) bytes += static_cast<char>(std::stoi(bits.substr(i, 8), nullptr, 2));
  return to_hex(bytes);
}

default_clause parse_parenthesized_default(token_stream& tokens) {
  const std::string sql = tokens.read_group();
  // MariaDB stores a literal in parentheses as a literal.
  if (tokens.get_server().is_mariadb && tokens.get_mode().is_logged && !sql.starts_with('(') && !sql.empty()) {
    token_stream inner_tokens(sql, tokens.get_server());
    default_clause inner = parse_default(inner_tokens);
    if (inner_tokens.at_end()) return inner;
  }
  return {{default_kind::expression, sql}};
}

referential_action parse_referential_action(token_stream& tokens) {
  if (tokens.accept("cascade")) return referential_action::cascade;
  if (tokens.accept("set null")) return referential_action::set_null;
  if (!tokens.accept("no action") && !tokens.accept("set default")) tokens.expect("restrict");
  return referential_action::none;
}

// TEXT(n) and BLOB(n) mean the smallest type that holds n characters. `type.name` holds n, if there is one.
void resolve_long_type_size(column_type& type, std::uint64_t bytes_per_character) {
  static constexpr std::array<std::string_view, 4> prefixes{"tiny", "", "medium", "long"};
  if (const auto character_count = parse_number<std::uint64_t>(type.name).value_or(0); character_count > 0) {
    type.length = 1;
    while (type.length < 4 && (character_count * bytes_per_character) >> (8 * type.length) != 0) ++type.length;
  }
  type.name = std::string(prefixes.at(type.length - 1)) + (type.kind == text ? "text" : "blob");
}

}  // namespace

column_default default_clause::get_value(const column_type& type) const {
  const bool has_lower_precision = now_precision > 0 && now_precision < type.scale;
  return has_lower_precision ? column_default{default_kind::now, std::to_string(now_precision)} : value;
}

default_clause parse_default(token_stream& tokens) {
  default_clause clause;
  if (tokens.accept("null")) return clause;
  if (tokens.peek_sequence("now (") || tokens.peek().is_any("current_timestamp localtime localtimestamp")) {
    tokens.next();
    if (tokens.peek_sequence("(")) clause.now_precision = parse_number<std::uint32_t>(tokens.read_group()).value_or(0);
    clause.value.kind = default_kind::now;
    return clause;
  }
  if (tokens.peek().is_any("true false")) return {{default_kind::number, tokens.next().is("true") ? "1" : "0"}};
  if (tokens.peek_sequence("(")) return parse_parenthesized_default(tokens);
  if (tokens.peek().is_any("- +") && tokens.peek(1).kind == token_kind::number) {
    const std::string sign = tokens.next().is("-") ? "-" : "";
    return {{default_kind::number, sign + tokens.next().text}};
  }
  const std::size_t start = tokens.get_cursor();
  const token_kind following = tokens.peek(1).kind;
  if (tokens.peek().kind == token_kind::word &&
      (following == token_kind::string || following == token_kind::hex || following == token_kind::bits)) {
    const std::string& prefix = tokens.next().text;  // an introducer, or DATE, TIME or TIMESTAMP
    if (prefix.starts_with('_')) clause.introducer = resolve_charset_alias(prefix.substr(1), tokens.get_server());
  }
  if (tokens.peek().is_national) clause.introducer = "utf8mb3";
  clause.is_hexadecimal = tokens.peek().kind == token_kind::hex;
  switch (tokens.peek().kind) {
    case token_kind::number: clause.value = {default_kind::number, tokens.next().text}; break;
    case token_kind::hex: clause.value = {default_kind::hex, to_hex(from_hex(tokens.next().text))}; break;
    case token_kind::bits: clause.value = {default_kind::hex, convert_bits_to_hex(tokens.next().text)}; break;
    case token_kind::string: clause.value = {default_kind::text, parse_string(tokens)}; break;
    default: {
      // MariaDB needs no parentheses around a call, a column, or either with a sign.
      tokens.accept_any("- +");
      tokens.skip();
      if (tokens.peek_sequence("(")) tokens.skip();
      clause.value = {default_kind::expression, tokens.get_sql_since(start)};
    }
  }
  // MariaDB prints an introducer only for a literal that it keeps as an expression, with escapes of its own.
  if (!clause.introducer.empty() && tokens.get_server().is_mariadb && !tokens.get_mode().is_logged &&
      !clause.introducer.starts_with("utf8"))
    clause.value = {default_kind::expression, tokens.get_sql_since(start)};
  return clause;
}

std::string parse_charset_name(token_stream& tokens) {
  return resolve_charset_alias(tokens.next().text, tokens.get_server());
}

std::string qualify_collation(const std::string& collation, const std::string& charset_name, const dialect& server) {
  if (collation.empty() || collation == "default") return server.get_default_collation(charset_name);
  if (collation == any_binary_collation) return charset_name == "binary" ? charset_name : charset_name + collation;
  if (!collation.starts_with("uca1400")) return collation;
  return charset_name.empty() ? "" : charset_name + '_' + collation;
}

std::uint32_t get_max_character_bytes(const column_type& type, const dialect& server) {
  const auto found = server.charsets.find(type.charset);
  return found == server.charsets.end() ? 1 : std::max(found->second.max_bytes, 1U);
}

check_constraint parse_check(token_stream& tokens, std::string name) {
  check_constraint check{.name = std::move(name), .expression = tokens.read_group()};
  check.enforced = !tokens.accept("not enforced");
  tokens.accept("enforced");
  return check;
}

void parse_references(token_stream& tokens, const std::string& default_database, foreign_key& key) {
  key.parent = tokens.read_table_name(default_database);
  tokens.expect("(");
  do {
    key.parent_columns.push_back(tokens.read_name());
  } while (tokens.accept(","));
  tokens.expect(")");
  while (true) {
    if (tokens.accept("match")) {
      tokens.next();
    } else if (tokens.accept("on delete")) {
      key.on_delete = parse_referential_action(tokens);
    } else if (tokens.accept("on update")) {
      key.on_update = parse_referential_action(tokens);
    } else {
      return;
    }
  }
}

column_definition parse_column(token_stream& tokens) {
  column_definition result;
  source_column& column = result.column;
  column.name = tokens.read_name();
  const bool is_serial = tokens.peek_sequence("serial");
  column.type = parse_type(tokens);
  column.type.is_zerofill_known = true;
  if (is_serial) {
    column.type.is_unsigned = true;
    apply_serial(result);
  }
  while (parse_attribute(tokens, result)) {
  }
  if (result.primary || (column.auto_increment && !result.has_explicit_nullability)) column.nullable = false;
  return result;
}

void resolve_collation(column_type& type, const std::string& table_collation, const dialect& server) {
  if (type.is_text() || type.has_enum_values()) {
    type.collation =
        type.charset.empty() && type.collation.empty()
            ? table_collation
            : qualify_collation(type.collation,
                                type.charset.empty() ? get_collation_charset(table_collation) : type.charset, server);
    if (!type.collation.empty()) type.charset = get_collation_charset(type.collation);
  }
  if (type.is_text() && type.charset == "binary") {
    if (type.kind == fixed_text) type = {.kind = fixed_binary, .name = "binary", .length = type.length};
    if (type.kind == varchar) type = {.kind = varbinary, .name = "varbinary", .length = type.length};
    if (type.is_text()) type.kind = blob;
  }
  if (!type.is_text() && !type.has_enum_values()) {
    type.charset.clear();
    type.collation.clear();
  }
  if (type.kind == text || type.kind == blob) resolve_long_type_size(type, get_max_character_bytes(type, server));
}

}  // namespace penstock
