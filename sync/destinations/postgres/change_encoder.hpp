#pragma once

#include <memory>

#include "sync/capture/change_encoder.hpp"
#include "sync/runtime/task_context.hpp"

namespace penstock {

// Encodes changes as schema/plan/change.hpp describes, with values in PostgreSQL's binary format. Backlogs store these
// bytes, so they are part of the state format.
std::unique_ptr<change_encoder> create_postgres_change_encoder(const task_context& task);

}  // namespace penstock
