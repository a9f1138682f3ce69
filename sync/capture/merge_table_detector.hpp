#pragma once

#include <unordered_map>
#include <vector>

#include "connectors/mysql/session.hpp"
#include "sync/capture/table_bindings.hpp"

namespace penstock {

// A write through a MERGE table is logged under that table's name, and not under the MyISAM table that stores the row.
// This finds the selected tables that such a write may have changed, if the MERGE table itself is not selected.
class merge_table_detector {
 public:
  merge_table_detector(mysql::session& source, const dialect& server) : source_(source), server_(server) {}

  void set_routes(const routing_table& routes);
  // For a row event on an untracked table. Queries the source only if a selected MyISAM table has the same columns.
  std::vector<object_id> find_base_tables(std::uint64_t binlog_table_id, const table_binding& binding);

 private:
  mysql::session& source_;
  const dialect& server_;
  std::vector<std::shared_ptr<const table_plan>> myisam_tables_;
  std::unordered_map<std::uint64_t, std::vector<object_id>> base_tables_;  // by binlog table id
};

bool is_merge_table(mysql::session& source, const source_name& name);

}  // namespace penstock
