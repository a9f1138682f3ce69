#pragma once

#include <cstdint>
#include <vector>

#include "schema/ddl/statement.hpp"

namespace penstock {

// A DDL statement's effect on the triggers, routines, views and MERGE tables that a write can pass through.
struct definition_change {
  enum class kind : std::uint8_t {
    created,          // a view, a routine or a MERGE table that did not exist
    created_table,    // a table that did not exist, and is not a MERGE table
    created_trigger,  // its name is empty if it may have existed
    renamed_table,    // or view
    changed_engine,   // the table may have been a MERGE table, or had other base tables
    // These also stand for ALTER and CREATE OR REPLACE.
    dropped_table,
    dropped_view,
    dropped_routine,
    dropped_trigger,
    dropped_database,
    unknown,  // the statement cannot be parsed
  };

  kind what{};
  source_name name;      // normalized; routine names are in lower case
  source_name new_name;  // of renamed_table
};

// In the order in which they take effect. `statement` is the classification of `text`.
std::vector<definition_change> list_definition_changes(const source_statement& text, const ddl_statement& statement);

}  // namespace penstock
