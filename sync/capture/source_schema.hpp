#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "connectors/mysql/introspection.hpp"
#include "connectors/mysql/server_info.hpp"
#include "schema/catalog/definition_tracker.hpp"
#include "schema/rules/selection.hpp"

namespace penstock {

// The tables and views of the source databases that a task's rules may select from.
struct source_listing {
  std::map<std::string, std::string> collations;  // by database
  std::vector<listed_object> objects;
};

// Omits the shadow tables of online schema changes.
source_listing read_source_objects(mysql::session& source, const selection& rules, const dialect& server);
bool has_source_table(mysql::session& source, const source_name& name);

// Table definitions by name; nullopt for a table that does not exist.

// Reads the definitions of `names` and, transitively, of their cascading parents for which `is_known` is false.
// Calls `keep_alive` between queries.
definition_map read_definitions_with_parents(mysql::session& source, std::vector<source_name> names,
                                             const dialect& server,
                                             const std::function<bool(const source_name&)>& is_known,
                                             const std::function<void()>& keep_alive = {});

// The schema of all selected tables. The definitions are valid at `high_watermark`, unless DDL between `start` and
// `high_watermark` changes them.
struct source_schema_snapshot {
  position start;  // empty without a binlog
  binlog_coordinate high_watermark;
  source_listing listing;
  definition_map definitions;
};

source_schema_snapshot introspect_source(mysql::session& source, const mysql::server_info& source_info,
                                         const selection& rules, bool has_binlog,
                                         const std::function<void()>& keep_alive = {});

}  // namespace penstock
