#pragma once

#include <functional>
#include <memory>

#include "connectors/state/event_log.hpp"
#include "sync/load/load_scheduler.hpp"
#include "sync/pipeline/batch_queue.hpp"

namespace penstock {

class binlog_processor;

using destination_factory = std::unique_ptr<destination> (*)(const task_context&, apply_session&);

// The parts of a pipeline that its catalog coordinator uses. They outlive it.
struct pipeline_components {
  task_context& task;
  const recovery_hints& hints;
  error_group& errors;
  const postgres::endpoint& database;
  destination_factory open_destination;
  const std::function<void()>& on_event;  // for a worker that has something to report
  apply_session& session;
  mysql::session& source;
  destination& output;
  batch_queue& queue;
  load_scheduler& scheduler;
  binlog_processor& processor;

  // Only at a barrier.
  void append_event(const std::string& kind, const std::string& object, const error_info& details) const {
    state::append_event(session.get_target(), task.spec.name, state::create_event(kind, object, details));
  }
};

}  // namespace penstock
