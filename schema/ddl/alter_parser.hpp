#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schema/ddl/table_builder.hpp"

namespace penstock {

// An ADD, CHANGE, MODIFY or RENAME COLUMN.
struct column_clause {
  std::string old_name;                         // empty for ADD
  std::optional<column_definition> definition;  // empty for RENAME
  std::string new_name;
  bool first = false;
  std::string after;
};

// The clauses of an ALTER TABLE, grouped by kind: the server applies them by kind, not in the order written.
struct alter_clauses {
  std::vector<column_clause> columns;
  std::vector<std::string> dropped_columns;
  std::vector<std::pair<std::string, default_clause>> defaults;
  std::vector<std::string> dropped_indexes;
  std::vector<std::pair<std::string, std::string>> renamed_indexes;
  std::vector<std::string> dropped_foreign_keys;
  std::vector<std::string> dropped_checks;
  std::vector<std::pair<std::string, bool>> enforced_checks;
  added_constraints added;
  table_options options;
  table_options conversion;      // the character set and collation of CONVERT TO
  std::string partition_clause;  // also a tablespace clause; as SQL for the default sql_mode
  bool ignores_errors = false;
};

// Also parses CREATE INDEX and DROP INDEX. MariaDB's IF [NOT] EXISTS is resolved against `table`. Throws syntax_error.
alter_clauses parse_alter(const logged_statement& statement, const source_table& table, const dialect& server);

}  // namespace penstock
