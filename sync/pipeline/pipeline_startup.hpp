#pragma once

#include <memory>
#include <optional>

#include "sync/capture/source_schema.hpp"
#include "sync/runtime/apply_session.hpp"

// Decides with which catalog, and at which binlog position, a pipeline starts.
namespace penstock {

enum class startup_kind : std::uint8_t {
  created,        // it has no stored state
  resumed,        // at its checkpoint
  failed_over,    // at the equivalent position on another server, so its loads must restart
  position_lost,  // at the binlog's end, so every table must be reloaded
};

struct pipeline_startup {
  startup_kind kind = startup_kind::resumed;
  state::stored_pipeline state;
  // If not null, the source's tables, and the position from which their definitions are valid.
  std::shared_ptr<const source_schema_snapshot> source_schema;
  binlog_coordinate definitions_position;
};

// What is known before a pipeline reads its state.
struct startup_hints {
  std::shared_ptr<const source_schema_snapshot> source_schema;  // from a recent precheck, or null
  // For a target database that a running task starts to use: the pipeline of the task's state database.
  std::optional<state::stored_pipeline> sibling;
};

// Writes nothing. Throws binlog_unavailable_error if the source cannot continue from the stored checkpoint.
pipeline_startup prepare_startup(const task_context& task, apply_session& session, mysql::session& source,
                                 const state::task_record& desired_state, const startup_hints& hints);

}  // namespace penstock
