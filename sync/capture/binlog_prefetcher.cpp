#include "sync/capture/binlog_prefetcher.hpp"

#include "connectors/mysql/binlog/dump.hpp"

namespace penstock {
namespace {

constexpr std::size_t max_buffered_bytes = std::size_t{2} << 20;

}  // namespace

void binlog_prefetcher::start(const mysql::endpoint& source, const position& from) {
  const auto append_event = [this, stop = errors_.get_stop_token()](const mysql::raw_event& event) {
    std::unique_lock lock(mutex_);
    if (events_.size() >= max_buffered_bytes && !buffer_drained_.wait(lock, stop, [&] { return events_.empty(); }))
      return false;
    event.append_to(events_);
    if (!is_ready_ && (mysql::may_end_transaction(event) || events_.size() >= max_buffered_bytes / 4)) {
      is_ready_ = true;
      lock.unlock();
      events_ready_.notify_one();
    }
    return true;
  };
  thread_ = std::jthread([this, source, from, append_event] {
    errors_.run_and_capture_error([&] { mysql::dump_binlog(source, from, errors_.get_stop_token(), append_event); });
  });
}

void binlog_prefetcher::wait_for_events(byte_buffer& events, std::chrono::milliseconds timeout) {
  // Release the memory of an oversized event.
  if (events.size() > 4 * max_buffered_bytes) events = byte_buffer();
  events.clear();
  std::unique_lock lock(mutex_);
  events_ready_.wait_for(lock, errors_.get_stop_token(), timeout, [&] { return is_ready_; });
  if (errors_.get_stop_token().stop_requested()) throw interrupted_error();
  events.swap(events_);
  is_ready_ = false;
  buffer_drained_.notify_one();
}

void binlog_prefetcher::interrupt_wait() {
  const std::scoped_lock lock(mutex_);
  is_ready_ = true;
  events_ready_.notify_one();
}

}  // namespace penstock
