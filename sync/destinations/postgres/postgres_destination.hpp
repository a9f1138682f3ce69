#pragma once

#include <memory>

#include "sync/destination.hpp"
#include "sync/runtime/apply_session.hpp"

namespace penstock {

// Writes to the database that also holds the pipeline's state, on the same session, so that rows and checkpoint commit
// in one transaction.
std::unique_ptr<destination> open_postgres_destination(const task_context& task, apply_session& session);

}  // namespace penstock
