#include "schema/ddl/column_resolver.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/ddl/session_settings.hpp"
#include "schema/ddl/statement.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

using enum type_kind;

[[noreturn]] void throw_unresolved_literal(const source_column& column) {
  throw user_error(fmt::format("cannot determine how the server converted a literal in the definition of column {}",
                               quote_mysql_identifier(column.name)));
}

std::string evaluate_literal(const std::string& sql, const source_column& column, const ddl_context& context) {
  std::optional<std::string> result = context.evaluate(sql);
  if (!result) throw_unresolved_literal(column);
  return std::move(*result);
}

std::string format_conversion(const std::string& sql, const std::string& charset_name) {
  return fmt::format("CONVERT({} USING {})", sql, quote_mysql_identifier(charset_name));
}

// Has the source convert the string expression `sql` to the column's character set. Returns UTF-8, or for a binary
// column the bytes.
std::string convert_for_column(std::string sql, const source_column& column, const ddl_context& context) {
  if (column.type.is_binary() || column.type.kind == bit)
    return evaluate_literal(fmt::format("CAST({} AS BINARY)", sql), column, context);
  if (!column.type.charset.empty()) sql = format_conversion(sql, column.type.charset);
  return evaluate_literal(format_conversion(sql, "utf8mb4"), column, context);
}

// The value in `column` of a quoted literal whose content, converted to UTF-8, is `content`. The server receives it
// in the client's character set, relabels it as `introducer` or else converts it to the connection's, and converts
// that to the column's.
std::string resolve_string_literal(const std::string& content, const std::string& introducer,
                                   const source_column& column, const logged_statement& statement,
                                   const ddl_context& context) {
  const auto apply_default = [](const std::string& name) { return name.empty() ? "utf8mb4" : name; };
  const std::string client = apply_default(statement.client_charset);
  const std::string literal_charset = introducer.empty() ? apply_default(statement.connection_charset) : introducer;
  const bool has_supplementary_character =
      std::ranges::any_of(content, [](unsigned char byte) { return byte >= 0xF0; });
  const auto is_lossless = [&](const std::string& name) {
    if (is_ascii(content)) return is_ascii_compatible(name);
    return name.empty() || name == "utf8mb4" || (name == "utf8mb3" && !has_supplementary_character);
  };
  if (is_lossless(client) && is_lossless(literal_charset) && is_lossless(column.type.charset)) return content;
  // Such bytes are invalid, and servers differ in what they substitute.
  if (has_supplementary_character && (introducer.empty() ? client : introducer) == "utf8mb3")
    throw_unresolved_literal(column);

  const std::string bytes = fmt::format("x'{}'", to_hex(content));
  const bool is_transcoded = !client.starts_with("utf8") && client != "binary";
  std::string sql = format_conversion(is_transcoded ? "_utf8mb4 " + bytes : bytes, client);
  if (!introducer.empty()) sql = fmt::format("CAST({} AS BINARY)", is_transcoded ? sql : bytes);
  return convert_for_column(format_conversion(sql, literal_charset), column, context);
}

void resolve_string_default(source_column& column, const default_clause& clause, const logged_statement& statement,
                            const ddl_context& context) {
  column_default& default_value = column.default_value;
  std::string content;
  if (default_value.kind == default_kind::text) {
    content = resolve_string_literal(default_value.text, clause.introducer, column, statement, context);
    if (content == default_value.text) return;
  } else if (!clause.introducer.empty() || !column.type.charset.empty()) {
    const std::string bytes = fmt::format("x'{}'", default_value.text);
    content = convert_for_column(clause.introducer.empty() ? bytes : format_conversion(bytes, clause.introducer),
                                 column, context);
  } else {
    // MariaDB reads x'31' as a string and 0x31 as a number, and the tokens do not tell them apart.
    if (clause.is_hexadecimal && column.type.is_number() && context.server.is_mariadb) throw_unresolved_literal(column);
    return;
  }
  const bool is_bytes = column.type.is_binary() || column.type.kind == bit;
  default_value = {.kind = is_bytes ? default_kind::hex : default_kind::text,
                   .text = is_bytes ? to_hex(content) : content};
}

std::optional<std::string> get_cast_type(const column_type& type) {
  if (type.kind == integer) return "DECIMAL(30,0)";
  if (type.kind == decimal) return fmt::format("DECIMAL({},{})", type.length, type.scale);
  if (type.kind == time) return fmt::format("TIME({})", type.scale);
  if (type.kind == date) return "DATE";
  return type.is_datetime() ? std::optional(fmt::format("DATETIME({})", type.scale)) : std::nullopt;
}

// Rewrites a literal default in the form that constant_value accepts, and a TIMESTAMP in UTC.
void normalize_literal_default(source_column& column, const logged_statement& statement, const ddl_context& context) {
  static const RE2 utc_offset(R"(\d:.*[+-]\d+:\d+\s*$)");
  column_default& default_value = column.default_value;
  const auto evaluate_default = [&](const std::string& sql) {
    default_value = {.kind = default_kind::text, .text = evaluate_literal(sql, column, context)};
  };
  const auto cast_type = get_cast_type(column.type);
  if (cast_type && default_value.kind != default_kind::hex && !constant_value::from_default(column)) {
    // The cast runs in the default sql_mode, and in UTC.
    if (!column.type.is_number() && (has_mode(statement, mode_flag::alternative_time_rounding, context.server) ||
                                     RE2::PartialMatch(default_value.text, utc_offset)))
      throw_unresolved_literal(column);
    // CAST reads the number at the start of any text; what a column stores for such text depends on the server.
    if (column.type.is_number() && !parse_number<double>(trim(default_value.text))) throw_unresolved_literal(column);
    const bool is_quoted = default_value.kind == default_kind::text;
    evaluate_default(fmt::format("CAST({} AS {})",
                                 is_quoted ? quote_mysql_string(default_value.text) : default_value.text, *cast_type));
  }
  const auto constant = constant_value::from_default(column);
  if (!constant) throw_unresolved_literal(column);
  if (column.type.kind == timestamp && !std::get<datetime_value>(constant->get()).is_zero()) {
    evaluate_default(fmt::format("CONVERT_TZ({}, {}, '+00:00')", quote_mysql_string(default_value.text),
                                 quote_mysql_string(statement.time_zone)));
    default_value.text = to_text(parse_datetime(default_value.text), column.type.scale, true);
  }
}

// The type names that mean another type under the statement's sql_mode.
void apply_type_aliases(column_type& type, const logged_statement& statement, const dialect& server) {
  const bool is_oracle = has_mode(statement, mode_flag::oracle_syntax, server);
  const bool is_maxdb = !is_oracle && has_mode(statement, mode_flag::timestamp_as_datetime, server);
  if ((is_oracle && type.kind == date) || (is_maxdb && type.kind == timestamp)) {
    type.kind = datetime;
    type.name = "datetime";
  }
  if (is_oracle && type.name == "blob") type = {.kind = blob, .name = "longblob", .length = 4};
}

}  // namespace

void resolve_type(column_type& type, const std::string& table_collation, const logged_statement& statement,
                  const dialect& server) {
  constexpr std::uint64_t max_varchar_bytes = 65535;
  resolve_collation(type, table_collation, server);
  if (is_strict_mode(statement) || (type.kind != varchar && type.kind != varbinary) ||
      std::uint64_t{type.length} * get_max_character_bytes(type, server) <= max_varchar_bytes)
    return;
  type.kind = type.kind == varchar ? text : blob;
  type.name = std::to_string(type.length);
  resolve_collation(type, table_collation, server);
}

void resolve_default(source_column& column, const default_clause& clause, const logged_statement& statement,
                     const ddl_context& context) {
  column.default_value = clause.get_value(column.type);
  const default_kind kind = column.default_value.kind;
  if (kind == default_kind::expression)
    require_mode_independent_syntax(column.default_value.text, statement, context.server);
  if (kind != default_kind::text && kind != default_kind::number && kind != default_kind::hex) return;

  // MySQL allows these types no literal default. Outside strict mode it ignores an empty one, with a warning.
  const bool is_discarded =
      !context.server.is_mariadb && std::ranges::contains(std::array{text, blob, json, geometry}, column.type.kind);
  // MariaDB stores the default of such a type as SQL text, and reads that back with other bytes.
  if (!clause.introducer.empty() && !is_discarded && (column.type.kind == text || column.type.kind == blob))
    throw_unresolved_literal(column);
  const bool is_null_literal = kind == default_kind::text && column.default_value.text.empty() &&
                               has_mode(statement, mode_flag::empty_string_is_null, context.server);
  if (is_discarded || is_null_literal || column.auto_increment) {
    column.default_value = {};
    return;
  }
  if (kind != default_kind::number) resolve_string_default(column, clause, statement, context);
  normalize_literal_default(column, statement, context);
}

source_column resolve_column_definition(const column_definition& definition, const std::string& table_collation,
                                        bool is_first_timestamp, const logged_statement& statement,
                                        const ddl_context& context) {
  source_column column = definition.column;
  require_mode_independent_syntax(column.generated, statement, context.server);
  apply_type_aliases(column.type, statement, context.server);
  resolve_type(column.type, table_collation, statement, context.server);
  for (std::string& enum_value : column.type.enum_values)
    enum_value = resolve_string_literal(enum_value, "", column, statement, context);

  default_clause clause = definition.written_default;
  if (column.type.kind == timestamp && !statement.explicit_timestamp_defaults && column.generated.empty()) {
    column.nullable = column.nullable && definition.has_explicit_nullability;
    if (!column.nullable && clause.value.kind == default_kind::none) {
      const bool is_automatic = is_first_timestamp && !column.on_update_now;
      column.on_update_now = column.on_update_now || is_automatic;
      clause.value = is_automatic ? column_default{default_kind::now} : column_default{default_kind::text, "0"};
    }
  }
  resolve_default(column, clause, statement, context);
  return column;
}

}  // namespace penstock
