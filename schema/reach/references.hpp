#pragma once

#include <map>
#include <set>
#include <string>

#include "schema/sql/tokens.hpp"

// Finds the tables and routines that SQL text uses, without parsing its expressions. In case of doubt the result is a
// superset.
namespace penstock {

struct write_kinds {
  bool inserts = false;
  bool updates = false;
  bool deletes = false;

  bool operator==(const write_kinds&) const = default;
  void add(write_kinds other) {
    *this = {inserts || other.inserts, updates || other.updates, deletes || other.deletes};
  }
  [[nodiscard]] bool intersects(write_kinds other) const {
    return (inserts && other.inserts) || (updates && other.updates) || (deletes && other.deletes);
  }
};

inline constexpr write_kinds all_write_kinds{.inserts = true, .updates = true, .deletes = true};

struct sql_references {
  std::map<source_name, write_kinds> written_tables;  // or views
  std::set<source_name> read_tables;                  // or views; for a MERGE table's definition, its base tables
  std::set<source_name> called_routines;              // certainly stored routines
  std::set<source_name> possible_functions;           // stored, loadable or built-in functions
  std::set<std::string> assigned_columns;             // in lower case
};

// Consumes a statement, or the CREATE statement of a trigger, routine or view. Throws syntax_error.
sql_references find_references(token_stream& tokens, const std::string& default_database);
// The same for the CREATE statement of a MERGE table.
sql_references find_merge_references(token_stream& tokens, const std::string& default_database);

}  // namespace penstock
