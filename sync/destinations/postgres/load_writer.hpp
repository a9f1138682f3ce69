#pragma once

#include <memory>

#include "sync/destination.hpp"
#include "sync/runtime/task_context.hpp"

namespace penstock {

// Writes a load with binary COPY, into the table itself if it is new and otherwise into a staging table.
std::unique_ptr<load_writer> open_postgres_load_writer(const task_context& task, apply_session& session,
                                                       load& active_load);

}  // namespace penstock
