#pragma once

#include <string>
#include <vector>

#include "schema/ddl/table_change.hpp"
#include "schema/ddl/table_parser.hpp"

// The implicit changes that the server makes to a definition, in both CREATE TABLE and ALTER TABLE.
namespace penstock {

// The constraints that a statement adds. They are applied after its column changes.
struct added_constraints {
  std::vector<source_index> indexes;
  std::vector<foreign_key> foreign_keys;
  std::vector<check_constraint> checks;
  std::vector<check_constraint> column_checks;  // written inside a column

  void add_element(table_element element);
};

// Adds the constraints and their indexes to `table`, under the names that the server generates.
void add_constraints(source_table& table, added_constraints added, const logged_statement& statement,
                     const ddl_context& context);

// Applies the engine, collation and comment in `options`. Throws user_error if one cannot be determined.
void apply_table_options(source_table& table, const table_options& options, const logged_statement& statement,
                         const dialect& server);

}  // namespace penstock
