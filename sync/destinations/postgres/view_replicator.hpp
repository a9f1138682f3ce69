#pragma once

#include <functional>

#include "connectors/mysql/session.hpp"
#include "connectors/postgres/session.hpp"
#include "schema/catalog/table_planner.hpp"
#include "sync/destination.hpp"

namespace penstock {

// Creates, replaces and drops the task's views to match the source. Views hold no rows, so their DDL is not replayed:
// their latest definitions are read instead. A view waits until all tables that it reads are streaming.
// `apply_edit` executes what `tables` has planned so far.
void replicate_views(table_planner& tables, mysql::session& source, postgres::session& target, destination& output,
                     const std::function<void()>& apply_edit);

}  // namespace penstock
