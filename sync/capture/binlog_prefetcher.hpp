#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "connectors/mysql/endpoint.hpp"
#include "schema/bytes.hpp"
#include "schema/model/position.hpp"
#include "sync/runtime/error_group.hpp"

namespace penstock {

// Reads the binlog on a background thread, into a buffer of about 2 MiB.
class binlog_prefetcher {
 public:
  explicit binlog_prefetcher(error_group& errors) : errors_(errors) {}
  binlog_prefetcher(const binlog_prefetcher&) = delete;
  binlog_prefetcher& operator=(const binlog_prefetcher&) = delete;
  ~binlog_prefetcher() { errors_.stop(); }

  void start(const mysql::endpoint& source, const position& from);
  // Waits for events, a `wake` or the timeout, then replaces `events` with the buffered raw events, which may be none.
  // Throws interrupted_error after a stop request.
  void wait_for_events(byte_buffer& events, std::chrono::milliseconds timeout);
  // Ends the current or the next wait. Thread-safe.
  void interrupt_wait();

 private:
  error_group& errors_;
  std::mutex mutex_;
  std::condition_variable_any events_ready_;
  std::condition_variable_any buffer_drained_;
  byte_buffer events_;
  bool is_ready_ = false;
  std::jthread thread_;
};

}  // namespace penstock
