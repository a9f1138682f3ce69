#pragma once

#include <functional>
#include <vector>

#include "schema/catalog/table_planner.hpp"
#include "schema/ddl/statement.hpp"
#include "schema/ddl/table_change.hpp"

// Plans the replay of a DDL statement from the binlog. What cannot be replayed exactly reloads the affected table.
namespace penstock {

struct ddl_input {
  const source_statement& statement;
  ddl_context context;
  // The tracked views were read at a later binlog position, so a view that existed at this one may be missing.
  bool are_views_ahead = false;
};

// Whether the statement can change anything that the pipeline tracks or selects.
bool affects_tracked_tables(const catalog_editor& editor, const ddl_statement& statement);

// The caller handles ddl::statement_format_write. Throws user_error.
void plan_ddl(table_planner& tables, const ddl_input& input, const ddl_statement& statement);

// Applies the result of `parse_change` to a tracked table. If that throws user_error, the table is reloaded.
void plan_alter(table_planner& tables, const ddl_input& input, object_id id,
                const std::function<table_change()>& parse_change);

// Whether the table's rows belong to other tables, so that they can change without row events for it.
bool proxies_other_tables(const source_table& table);
// Throws user_error if such a table is selected.
void require_row_events(const source_table_entry& entry);

// The tables that the statement creates, changes or drops.
std::vector<source_name> list_affected_tables(const ddl_statement& statement);

}  // namespace penstock
