#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "connectors/postgres/session.hpp"
#include "schema/model/target_table.hpp"

// PostgreSQL binds a view to the columns that it reads. These functions change what is under the views and materialized
// views that users or other tasks have created. All require an open transaction, and throw user_error, which names the
// view, if one cannot be kept.
namespace penstock::postgres {

// From a view's quoted name to the query that it gets; an empty query is the one that it has.
using view_queries = std::map<std::string, std::string>;

// The views that directly read one of `columns` of `relation`, or any part of it if `columns` is empty.
view_queries list_reading_views(session& target, const target_name& relation,
                                const std::vector<std::string>& columns = {});

// Drops `views` and all views above them, calls `change`, and creates them again with their owners, grants, options,
// comments, indexes, triggers and rules. Materialized views that had rows are refreshed.
void recreate_views(session& target, const view_queries& views, const std::function<void()>& change);

// Calls `alter`, which changes table `from` into `to`, without the views on the columns whose types change.
void alter_under_views(session& target, const target_table& from, const target_table& to,
                       const std::function<void()>& alter);

// Throws if a view reads one of `columns`, or any part of `table` if `columns` is empty.
void require_no_reading_views(session& target, const target_name& table, const std::vector<std::string>& columns);

// Drops replicated views. One that another view reads becomes a placeholder, which has its columns, reads nothing, and
// fails when queried.
void drop_replicated_views(session& target, const std::vector<target_name>& views);
// Executes `create_sql` for the view `name`, in place of its placeholder if it has one.
void create_replicated_view(session& target, const target_name& name, const std::string& create_sql);

// Revokes every privilege that roles other than its owner have on `relation`, a quoted name.
void revoke_all_grants(session& target, const std::string& relation);

}  // namespace penstock::postgres
