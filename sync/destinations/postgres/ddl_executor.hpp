#pragma once

#include <string>

#include "connectors/postgres/session.hpp"
#include "schema/catalog/catalog_edit.hpp"
#include "schema/catalog/catalog_lookups.hpp"

namespace penstock {

// Runs the operation in the session's open transaction. Its statements may be deferred, and then fail later.
void execute_operation(postgres::session& target, const target_operation& planned);

// The lookups that read a PostgreSQL database. They use `target`, so they share its lifetime and thread.
catalog_lookups create_postgres_lookups(postgres::session& target, const std::string& task);

}  // namespace penstock
