#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "schema/catalog/catalog.hpp"
#include "schema/ddl/partition_parser.hpp"
#include "schema/postgres/literal.hpp"

// Applies CREATE TABLE and ALTER TABLE to a tracked definition as the server applies them to the table. Unsupported
// statements throw user_error; the caller must then read the definition from the source.
namespace penstock {

struct ddl_context {
  const dialect& server;
  // Evaluates a constant expression on the source, in UTC. Empty for NULL or an error.
  std::function<std::optional<std::string>(const std::string& sql)> evaluate;
};

// The column changes of one or more statements. Old names are in lower case.
struct column_history {
  std::map<std::string, std::string> renamed;
  std::set<std::string> dropped;
  std::map<std::string, constant_value> added;  // with the value of existing rows

  // Extends this history with the later changes in `next`.
  void append(const column_history& next);
};

struct table_change {
  source_table table;  // a RENAME clause is not applied
  column_history columns;
  std::string unlogged_changes;  // names the data that may have changed without row events; empty if none
  std::optional<partition_removal> removed_partitions;  // set if their rows are all that `unlogged_changes` refers to
  bool keeps_empty_table = false;                       // a table without rows is certain to have none afterwards
};

source_table apply_create_table(const logged_statement& statement, const source_name& name,
                                const std::string& database_collation, const ddl_context& context);
// CREATE TABLE ... LIKE.
source_table copy_table_definition(const source_table& original, const source_name& name);
table_change apply_alter_table(const logged_statement& statement, const source_table& before,
                               const ddl_context& context);
// Also renames the constraints whose generated names contain the table name.
void rename_table(source_table& table, const source_name& name, const dialect& server);

}  // namespace penstock
