#include "connectors/mysql/program_directory.hpp"

#include <fmt/format.h>

#include "connectors/mysql/privileges.hpp"

namespace penstock::mysql {

program_directory read_program_directory(session& source, const std::string& database, const dialect& server) {
  const account_privileges privileges(source);
  program_directory directory{
      .lists_all_triggers = privileges.has_on_database("TRIGGER", database),
      // A global SELECT covers mysql.proc, unless a partial revoke excludes the database.
      .lists_all_routines = privileges.has_on_database("EXECUTE", database) || privileges.has_global("SHOW_ROUTINE") ||
                            (privileges.has_global("SELECT") && privileges.has_on_database("SELECT", database)),
      .lists_all_tables = privileges.has_on_database("SELECT", database)};
  const auto normalize = [&](const std::string& table) { return server.normalize_name({database, table}).table; };
  const auto query = [&](std::string_view select) {
    return source.query(std::string(select) + quote_mysql_string(database));
  };
  for (const result_row& row : query("SELECT trigger_name, event_object_table, event_manipulation FROM "
                                     "information_schema.triggers WHERE event_object_schema = ")) {
    const write_kinds events{row[2].contains("INSERT"), row[2].contains("UPDATE"), row[2].contains("DELETE")};
    directory.triggers.emplace(normalize(row[1]), trigger_entry{{"TRIGGER", {database, row[0]}}, events});
  }
  for (const result_row& row :
       query("SELECT routine_name, routine_type FROM information_schema.routines WHERE routine_schema = "))
    directory.routines.emplace(to_lower(row[0]), program_name{row[1], {database, row[0]}});
  for (const result_row& row :
       query("SELECT table_name, IF(table_type = 'VIEW', 'VIEW', 'TABLE') FROM information_schema.tables WHERE "
             "(table_type = 'VIEW' OR UPPER(engine) = 'MRG_MYISAM') AND table_schema = "))
    directory.indirect_tables[normalize(row[0])] = {row[1], {database, row[0]}};
  return directory;
}

std::optional<program_text> read_program_text(session& source, const program_name& program) {
  const auto results = source.query_each({{fmt::format("SHOW CREATE {} {}", program.type, program.name.to_sql())}});
  if (results.empty() || results[0].empty()) return std::nullopt;
  const result_row& row = results[0][0];
  if (program.type == "TABLE") return program_text{row[1]};
  if (program.type == "VIEW") return program_text{row[1], row[2]};
  if (row[2].empty()) return std::nullopt;
  return program_text{row[2], row[3], split(row[1], ',')};
}

}  // namespace penstock::mysql
