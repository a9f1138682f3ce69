#pragma once

#include "sync/precheck/check_report.hpp"
#include "sync/precheck/preview.hpp"

// Checks the task against the servers' limits.
namespace penstock {

// Compares the connections that a run opens with each server's account, database and server limits.
void check_connection_limits(task_connections& connections, const task_preview& preview, bool follows_binlog,
                             check_report& report);

// Checks the tables to be created against PostgreSQL's limits on column count and row size.
void check_table_limits(const task_preview& preview, check_report& report);

}  // namespace penstock
