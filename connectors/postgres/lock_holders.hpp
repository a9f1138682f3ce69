#pragma once

#include <set>
#include <string>

#include "connectors/postgres/session.hpp"
#include "schema/model/names.hpp"

namespace penstock::postgres {

// Describes the three oldest other transactions that hold a lock on one of `relations`, without their query text.
// Empty if there is none.
std::string describe_lock_holders(session& target, const std::set<target_name>& relations);

// Requests an exclusive lock in the open transaction. New readers queue behind the request, so it times out after the
// time in which PostgreSQL cancels an autovacuum.
bool try_lock_table(session& target, const target_name& table);

}  // namespace penstock::postgres
