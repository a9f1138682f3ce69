#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "schema/catalog/catalog.hpp"
#include "schema/sql/tokens.hpp"

// Classifies binlog statements. Only the kind and the table names are parsed here, so that DDL on an unselected table
// cannot fail; table_change.hpp parses the rest.
namespace penstock {
namespace ddl {

struct ignored_statement {};
// A statement that may have changed rows without row events.
struct statement_format_write {};
struct create_table {
  source_name name;
  bool if_not_exists = false;
  bool replaces = false;
  std::optional<source_name> like;
};
// Also CREATE INDEX and DROP INDEX.
struct alter_table {
  source_name name;
  std::optional<source_name> new_name;
  std::optional<source_name> partner;  // the second table of EXCHANGE PARTITION or CONVERT
  bool is_parsed = true;               // if false, it may name other tables too
};
struct drop_tables {
  std::vector<source_name> names;
};
struct rename_tables {
  std::vector<std::pair<source_name, source_name>> pairs;
};
struct truncate_table {
  source_name name;
};
struct repair_tables {
  std::vector<source_name> names;
};
struct define_database {
  std::string name;
  std::optional<std::string> collation;  // an empty string if the statement sets one that cannot be determined
  bool is_new = false;
  bool if_not_exists = false;
  bool replaces = false;
};
struct drop_database {
  std::string name;
};
struct change_views {};

}  // namespace ddl

// A binlog statement in UTF-8, with the session settings that affect its meaning.
struct source_statement {
  logged_statement logged;
  dialect sql_dialect;
  std::string server_collation;
  bool is_exact = true;  // false if it failed midway, or if its text or settings are not fully known
};

using ddl_statement = std::variant<ddl::ignored_statement, ddl::statement_format_write, ddl::create_table,
                                   ddl::alter_table, ddl::drop_tables, ddl::rename_tables, ddl::truncate_table,
                                   ddl::repair_tables, ddl::define_database, ddl::drop_database, ddl::change_views>;

// Never throws: a statement that cannot be parsed is a statement_format_write.
ddl_statement classify_statement(const logged_statement& statement, const dialect& server);

// Tokenizes the statement under its sql_mode, and skips MariaDB's SET STATEMENT ... FOR prefix.
token_stream tokenize_statement(const logged_statement& statement, const dialect& server);
// Whether the server would have rejected the statement instead of truncating or substituting a value.
bool is_strict_mode(const logged_statement& statement);
// Whether a zero in an AUTO_INCREMENT column was replaced by the next value.
bool auto_increments_zero(const logged_statement& statement);
// The statement under an sql_mode that gives no guarantee that values were preserved.
logged_statement remove_strict_mode(logged_statement statement);
// Skips MariaDB's WAIT n or NOWAIT.
void skip_lock_wait(token_stream& tokens);

}  // namespace penstock
