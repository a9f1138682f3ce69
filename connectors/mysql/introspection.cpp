#include "connectors/mysql/introspection.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "connectors/mysql/lossy_text.hpp"
#include "schema/ddl/table_parser.hpp"

namespace penstock::mysql {
namespace {

constexpr std::size_t tables_per_round_trip = 200;

std::string format_show_create(const source_name& name) { return "SHOW CREATE TABLE " + name.to_sql(); }

std::optional<source_table> parse_show_create_result(session& source, const source_name& name,
                                                     const result_rows& result, const dialect& server) {
  if (result.at(0).cells.size() > 2) return std::nullopt;  // a view
  try {
    source_table table = parse_table_definition(name, result[0][1], server);
    restore_lossy_text(source, table);
    return table;
  } catch (const syntax_error& error) {
    throw user_error(error.add_context("cannot parse the definition of " + name.to_text(),
                                       "add the table to `exclude` in the task file"));
  }
}

// Repeats the statement that aborted a batch, to get its error.
std::optional<source_table> read_single_definition(session& source, const source_name& name, const dialect& server) {
  result_rows result;
  try {
    result = source.query(format_show_create(name));
  } catch (const server_error& error) {
    if (error.is_missing_table()) return std::nullopt;
    if (!error.is_access_denied())
      throw user_error(error.add_context("cannot read the definition of " + name.to_text()));
    throw precondition_error(
        {.message = fmt::format("the source user lacks SELECT on some or all columns of {} (error {})", name.to_text(),
                                error.code),
         .hint = fmt::format("run: GRANT SELECT ON {} TO {}", name.to_sql(), read_current_account(source))});
  }
  return parse_show_create_result(source, name, result, server);
}

}  // namespace

std::map<std::string, std::string> list_databases(session& source) {
  std::map<std::string, std::string> databases;
  for (const result_row& row :
       source.query("SELECT schema_name, default_collation_name FROM information_schema.schemata")) {
    databases[row[0]] = canonicalize_charset_name(row[1]);
  }
  return databases;
}

std::vector<listed_object> list_objects(session& source, const std::string& database) {
  std::vector<listed_object> objects;
  try {
    for (const result_row& row : source.query("SHOW FULL TABLES FROM " + quote_mysql_identifier(database))) {
      if (row[1] != "SEQUENCE") objects.push_back({{database, row[0]}, row[1].ends_with("VIEW")});
    }
  } catch (const server_error& error) {
    if (!error.is_missing_table()) throw;
  }
  std::ranges::sort(objects, {}, &listed_object::name);
  return objects;
}

std::map<source_name, table_size> read_sizes(session& source, std::span<const source_name> names) {
  std::map<std::string, std::vector<std::string>> tables_by_database;
  for (const source_name& name : names) tables_by_database[name.database].push_back(name.table);
  std::map<source_name, table_size> sizes;
  for (const auto& [database, tables] : tables_by_database) {
    const std::string table_condition = tables.size() > tables_per_round_trip
                                            ? ""
                                            : " AND table_name IN (" + join(tables, ",", quote_mysql_string) + ')';
    for (const result_row& row : source.query(fmt::format("SELECT table_name, table_rows, data_length, auto_increment "
                                                          "FROM information_schema.tables WHERE table_schema = {}{}",
                                                          quote_mysql_string(database), table_condition))) {
      sizes[{database, row[0]}] = {
          .rows = row.get_number(1), .bytes = row.get_number(2), .next_auto_increment = row.get_number(3)};
    }
  }
  return sizes;
}

std::vector<std::optional<source_table>> read_definitions(session& source, std::span<const source_name> names,
                                                          const dialect& server,
                                                          const std::function<void()>& on_progress) {
  // A generated invisible primary key is in every row image, even where SHOW CREATE TABLE is set to omit it. The
  // error of a compatible server that lacks the variable is ignored.
  if (!server.is_mariadb && server.version >= 80030 && !names.empty())
    source.query_each({{"SET SESSION show_gipk_in_create_table_and_information_schema = ON"}});
  std::vector<std::optional<source_table>> tables;
  while (tables.size() < names.size()) {
    if (on_progress) on_progress();
    std::vector<std::string> batch;
    for (const source_name& name : names.subspan(tables.size())) {
      if (batch.size() < tables_per_round_trip) batch.push_back(format_show_create(name));
    }
    const auto results = source.query_each(batch);
    for (const result_rows& result : results)
      tables.push_back(parse_show_create_result(source, names[tables.size()], result, server));
    if (results.size() < batch.size()) tables.push_back(read_single_definition(source, names[tables.size()], server));
  }
  return tables;
}

std::vector<stored_program> list_programs(session& source, const std::string& database) {
  std::vector<stored_program> programs;
  for (const std::string_view select : {
           "SELECT 'trigger', trigger_name, event_object_table, CONCAT_WS(' ', action_timing, event_manipulation, "
           "action_statement) FROM information_schema.triggers WHERE trigger_schema = ",
           "SELECT routine_type, routine_name, '', routine_definition FROM information_schema.routines WHERE "
           "routine_schema = ",
           "SELECT 'event', event_name, '', event_definition FROM information_schema.events WHERE event_schema = ",
           "SELECT 'sequence', table_name, '', '' FROM information_schema.tables WHERE table_type = 'SEQUENCE' AND "
           "table_schema = ",
       }) {
    for (const result_row& row : source.query(std::string(select) + quote_mysql_string(database) + " ORDER BY 2")) {
      programs.push_back({.kind = to_lower(row[0]), .name = {database, row[1]}, .table = row[2], .text = row[3]});
    }
  }
  return programs;
}

std::vector<stored_program> list_related_programs(session& source, const std::set<source_name>& tables) {
  std::set<std::string> databases;
  for (const source_name& name : tables) databases.insert(name.database);
  std::vector<stored_program> found;
  for (const std::string& database : databases) {
    for (stored_program& program : list_programs(source, database)) {
      if (program.table.empty() || tables.contains({database, program.table})) found.push_back(std::move(program));
    }
  }
  return found;
}

std::string read_view(session& source, const source_name& name) {
  try {
    return source.query("SHOW CREATE VIEW " + name.to_sql()).at(0)[1];
  } catch (const server_error&) {
    return "";
  }
}

}  // namespace penstock::mysql
