#pragma once

#include <mutex>

#include "sync/destination.hpp"
#include "sync/load/load.hpp"
#include "sync/runtime/apply_session.hpp"
#include "sync/runtime/pause_gate.hpp"

namespace penstock {

// Copies the chunks of one load on one worker.
struct chunk_copier {
  task_context& task;
  pause_gate& gate;
  apply_session& session;
  load_writer& writer;
  state::load_lease lease;

  // Copies one key range in one target transaction, which also records it. If `reader_lock` is held, `reader` is shared
  // between workers: the rows are buffered, and the lock is released before they are written.
  void copy_chunk(mysql::session& reader, std::unique_lock<std::mutex> reader_lock, table_load& table,
                  const mysql::key_range& range) const;
};

}  // namespace penstock
