#include "tests/support/oracle.hpp"

#include <boost/json.hpp>
#include <re2/re2.h>

namespace penstock::testing {
namespace {

std::string copy_unchanged(const std::string& cell) { return cell; }

std::string normalize_decimal(const std::string& cell) {
  std::string digits = cell;
  RE2::Replace(&digits, R"(\.0*$|(\.\d*[1-9])0*$)", "\\1");
  return digits;
}

std::string normalize_double(const std::string& cell) { return fmt::to_string(parse_number<double>(cell).value()); }

std::string format_json_node(const boost::json::value& node) {
  if (node.is_number()) return fmt::to_string(node.to_number<double>());
  if (node.is_array()) return '[' + join(node.as_array(), ",", format_json_node) + ']';
  if (!node.is_object()) return boost::json::serialize(node);
  std::set<std::string> members;
  for (const auto& [key, member] : node.as_object()) members.insert(std::string(key) + ':' + format_json_node(member));
  return '{' + join(members, ",") + '}';
}

std::string normalize_json(const std::string& cell) {
  std::string text = cell;
  RE2::GlobalReplace(&text, "\n", R"(\\n)");
  RE2::GlobalReplace(&text, R"((^|[^\\])\\u0000)", "\\1\u2400");
  boost::json::parse_options options;
  options.max_depth = 200;
  options.numbers = boost::json::number_precision::precise;
  return format_json_node(boost::json::parse(text, {}, options));
}

struct column_kind {
  std::string_view types;
  std::string_view source_expression;
  std::string_view target_expression;
  std::string (*normalize)(const std::string&);
};

constexpr std::array<column_kind, 8> kinds{{
    {"tinyint smallint mediumint int bigint decimal year", "{0} + 0",
     "translate(left({0}::text, CASE pg_typeof({0})::text WHEN 'boolean' THEN 1 ELSE 999 END), 'tf', '10')",
     normalize_decimal},
    {"float double", "{0} * 1e0", "{0}::float8", normalize_double},
    {"bit", "TRIM(LEADING '0' FROM BIN({0} | 0))", "ltrim(translate({0}::text, 'trufalse', '1'), '0')", copy_unchanged},
    {"time", "TIME_FORMAT({0}, '%H:%i:%s.%f')",
     "CASE WHEN {0} < '0' THEN '-' || to_char(-{0}, 'HH24:MI:SS.US') ELSE to_char({0}, 'HH24:MI:SS.US') END",
     copy_unchanged},
    {"date datetime timestamp",
     "IF({0} IS NULL, NULL, IFNULL(DATE_FORMAT(CONCAT({0}) + INTERVAL 0 DAY, '%Y-%m-%d %H:%i:%s.%f'), '-infinity'))",
     "coalesce(to_char({0}, 'YYYY-MM-DD HH24:MI:SS.US'), {0}::text)", copy_unchanged},
    {"json", "{0}", "{0}", normalize_json},
    {"char varchar tinytext text mediumtext longtext enum set uuid inet4 inet6",
     "LEFT(SHA2(REPLACE(CONVERT({0} USING utf8mb4) COLLATE utf8mb4_bin, _utf8mb4 x'00', _utf8mb4 x'E29080'), 256), 12)",
     "CASE WHEN num_nulls({0}) = 0 THEN left(encode(sha256(convert_to(concat({0}), 'UTF8')), 'hex'), 12) END",
     copy_unchanged},
    {"", "LEFT(SHA2({0}, 256), 12)", "left(encode(sha256({0}), 'hex'), 12)", copy_unchanged},
}};

struct column {
  std::string name;
  const column_kind* kind;
};

std::vector<std::string> format_sorted_rows(const result_rows& rows, const std::vector<column>& columns) {
  std::vector<std::string> lines;
  for (const result_row& row : rows) {
    std::string& line = lines.emplace_back();
    for (std::size_t i = 0; i < columns.size(); ++i)
      line.append(row.cells[i] ? columns[i].kind->normalize(row[i]) : "NULL").append("|");
  }
  std::ranges::sort(lines);
  return lines;
}

std::string find_table_difference(mysql::session& source, postgres::session& target, const source_name& from,
                                  const target_name& to) {
  std::vector<column> columns;
  std::set<std::string> names;
  for (const result_row& row :
       source.query(fmt::format("SELECT column_name, data_type FROM information_schema.columns WHERE table_schema = "
                                "'{}' AND BINARY table_name = {} ORDER BY ordinal_position",
                                from.database, quote_mysql_string(from.table)))) {
    columns.push_back({row[0], std::ranges::find_if(kinds, [&](const column_kind& kind) {
                         return kind.types.empty() || is_one_of(row[1], kind.types);
                       })});
    names.insert(row[0]);
  }
  std::set<std::string> found;
  for (const result_row& row : target.query(
           "SELECT attname FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped",
           {to.to_sql()}))
    found.insert(row[0]);
  if (found != names)
    return fmt::format("{} has columns {}; expected {}", to.to_text(), join(found, ", "), join(names, ", "));
  const auto source_expression = [](const column& compared) {
    return fmt::format(fmt::runtime(compared.kind->source_expression), quote_mysql_identifier(compared.name));
  };
  const auto target_expression = [](const column& compared) {
    return fmt::format(fmt::runtime(compared.kind->target_expression), quote_postgres_identifier(compared.name));
  };
  source.query("SET sql_mode = '', time_zone = '+00:00'");
  const auto expected = format_sorted_rows(
      source.query(fmt::format("SELECT {} FROM {}", join(columns, ", ", source_expression), from.to_sql())), columns);
  const auto actual = format_sorted_rows(
      target.query(fmt::format("SELECT {} FROM {}", join(columns, ", ", target_expression), to.to_sql())), columns);
  std::vector<std::string> missing;
  std::vector<std::string> extra;
  std::ranges::set_difference(expected, actual, std::back_inserter(missing));
  std::ranges::set_difference(actual, expected, std::back_inserter(extra));
  if (missing.empty() && extra.empty()) return "";
  return fmt::format("{} lacks {} rows, such as {:.400}\nand has {} extra rows, such as {:.400}", to.to_text(),
                     missing.size(), join(missing | std::views::take(2), " "), extra.size(),
                     join(extra | std::views::take(2), " "));
}

}  // namespace

std::set<std::string> list_target_tables(const servers& pair) {
  std::set<std::string> names;
  for (const result_row& row :
       pair.connect_target()->query("SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname NOT IN "
                                    "('pg_catalog', 'information_schema', '_penstock')")) {
    names.insert(row[0]);
  }
  return names;
}

std::string find_query_difference(const servers& pair, const std::string& select, const std::string& target_table) {
  const auto source = pair.connect_source();
  run_script(*source,
             "SET sql_log_bin = 0, sql_mode = ''; DROP DATABASE IF EXISTS acc_expected; CREATE DATABASE acc_expected; "
             "CREATE TABLE acc_expected.t AS " +
                 select);
  const std::size_t dot = target_table.find('.');
  const std::string result = find_table_difference(*source, *pair.connect_target(), {"acc_expected", "t"},
                                                   {target_table.substr(0, dot), target_table.substr(dot + 1)});
  source->query("DROP DATABASE acc_expected");
  return result;
}

std::string find_source_difference(const servers& pair) {
  const auto source = pair.connect_source();
  const auto target = pair.connect_target();
  std::set<std::string> unmatched_tables = list_target_tables(pair);
  for (const result_row& row : source->query("SHOW FULL TABLES WHERE table_type NOT IN ('VIEW', 'SEQUENCE')")) {
    if (unmatched_tables.erase("public." + row[0]) == 0) return "the target lacks " + row[0];
    if (std::string found = find_table_difference(*source, *target, {"acc", row[0]}, {"public", row[0]});
        !found.empty())
      return found;
  }
  return unmatched_tables.empty() ? "" : "only the target has " + join(unmatched_tables, ", ");
}

std::string list_target_definitions(const servers& pair, const std::string& database) {
  const result_rows lines = pair.connect_target(database)->query(
      "SELECT concat_ws(' ', relname, attname, format_type(atttypid, atttypmod), attnotnull, attidentity, "
      "pg_get_expr(adbin, adrelid), col_description(attrelid, attnum), obj_description(attrelid)) "
      "FROM pg_attribute JOIN pg_class c ON c.oid = attrelid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, "
      "attnum) "
      "WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND attnum > 0 AND NOT attisdropped "
      "UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND indexname NOT LIKE '\\_penstock%' "
      "ORDER BY 1");
  return join(lines, "\n", [](const result_row& row) { return row[0]; });
}

}  // namespace penstock::testing
