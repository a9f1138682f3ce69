#pragma once

#include "sync/precheck/check_report.hpp"
#include "sync/runtime/task_connections.hpp"

// Checks of server versions, settings and privileges.
namespace penstock {

void check_source(task_connections& connections, check_report& report);

// Any failed item means that the task cannot replicate from the binlog.
void check_binlog(task_connections& connections, check_report& report);

// Throws precondition_error if check_binlog would fail on the filters, which can change at each restart of the source.
void require_no_binlog_filters(task_connections& connections);

void check_target(task_connections& connections, check_report& report);

// Checks the encoding of `database`, the CREATE privileges for new `tables`, and the ownership of existing ones.
void check_target_database(task_connections& connections, const std::string& database, const catalog& tables,
                           check_report& report);

}  // namespace penstock
