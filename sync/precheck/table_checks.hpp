#pragma once

#include "sync/precheck/check_report.hpp"
#include "sync/precheck/preview.hpp"

namespace penstock {

// The selected tables whose load needs a snapshot at a known binlog position.
std::vector<std::string> list_consistent_snapshot_tables(const task_preview& preview);

// Adds a result if the server cannot provide such a snapshot.
void check_consistent_snapshots(const mysql::server_info& source_info, const std::vector<std::string>& table_names,
                                check_report& report);

// Checks that the selected tables can be read and replicated, and reports how they will differ on PostgreSQL.
void check_tables(task_connections& connections, const task_preview& preview, bool follows_binlog,
                  check_report& report);

}  // namespace penstock
