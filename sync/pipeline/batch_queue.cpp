#include "sync/pipeline/batch_queue.hpp"

#include <algorithm>

#include "sync/runtime/failpoint.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr std::size_t max_batch_bytes = std::size_t{12} << 20;
constexpr auto position_only_commit_interval = 20ms;

void record_batch_duration(task_metrics& metrics, std::chrono::duration<double> duration) {
  const auto& bounds = task_metrics::batch_seconds_bounds;
  ++metrics.batch_counts.at(
      static_cast<std::size_t>(std::ranges::lower_bound(bounds, duration.count()) - bounds.begin()));
  metrics.batch_microseconds += static_cast<std::uint64_t>(duration.count() * 1e6);
}

}  // namespace

batch_queue::batch_queue(task_context& task, apply_session& session, destination& output, error_group& errors,
                         std::function<void(binlog_coordinate)> on_commit)
    : task_(task),
      session_(session),
      destination_(output),
      errors_(errors),
      on_commit_(std::move(on_commit)),
      thread_([this] { errors_.run_and_capture_error([&] { run_writer(); }); }) {}

batch_queue::~batch_queue() { errors_.stop(); }

void batch_queue::enqueue_changes(std::string_view changes, const commit_point* end,
                                  const std::shared_ptr<const routing_table>& routes) {
  std::unique_lock lock(queue_mutex_);
  // A partial transaction must not join complete ones, which could then not commit.
  const auto has_capacity = [&] {
    return queued_.is_empty() ||
           (queued_.changes.size() + changes.size() <= max_batch_bytes && (end != nullptr || !queued_.end));
  };
  if (!batch_dequeued_.wait(lock, errors_.get_stop_token(), has_capacity)) throw interrupted_error();
  // Untouched pages use no memory, while growth by doubling would exceed the limit.
  queued_.changes.reserve(max_batch_bytes);
  queued_.changes.append(changes);
  if (end != nullptr) queued_.end = *end;
  queued_.routes = routes;
  batch_enqueued_.notify_one();
}

std::unique_lock<std::mutex> batch_queue::acquire_session() {
  std::unique_lock lock(queue_mutex_);
  is_session_requested_ = true;
  batch_enqueued_.notify_one();
  if (!batch_dequeued_.wait(lock, errors_.get_stop_token(), [&] { return queued_.is_empty() && !is_writing_; }))
    throw interrupted_error();
  is_session_requested_ = false;
  lock.unlock();
  return std::unique_lock(session_mutex_);
}

bool batch_queue::dequeue_batch(batch& dequeued) {
  dequeued.changes.clear();
  dequeued.end.reset();
  std::unique_lock lock(queue_mutex_);
  is_writing_ = false;
  batch_dequeued_.notify_all();
  const auto idle_since = steady_clock::now();
  if (!batch_enqueued_.wait_for(lock, errors_.get_stop_token(), 1s, [&] { return !queued_.is_empty(); })) return false;
  // Writes to unselected tables only advance the position, which need not be committed for each of them.
  batch_enqueued_.wait_until(lock, errors_.get_stop_token(), idle_since + position_only_commit_interval,
                             [&] { return !queued_.changes.empty() || is_session_requested_; });
  std::swap(dequeued, queued_);
  is_writing_ = true;
  batch_dequeued_.notify_all();
  return true;
}

void batch_queue::run_writer() {
  {
    // A table that another session has locked for longer is deferred, so that the others go on.
    const std::scoped_lock lock(session_mutex_);
    session_.get_target().execute({"SET lock_timeout = '1s'"});
  }
  batch dequeued;
  while (!errors_.get_stop_token().stop_requested()) {
    const bool has_batch = dequeue_batch(dequeued);
    const std::scoped_lock lock(session_mutex_);
    has_batch ? write_batch(dequeued) : session_.get_target().keep_alive();
  }
}

void batch_queue::throw_rejection(const user_error& error, const std::set<object_id>& tables,
                                  const routing_table& routes) const {
  rejected_batch rejected{committed_position_};
  for (const object_id id : tables) {
    if (routes.at(id).state == table_state::streaming) rejected.tables.insert(routes.at(id).plan->source.name);
  }
  if (error.info.code == error_code::lock_timeout && rejected.tables.empty()) throw transient_error(error.info);
  if (rejected.tables.empty() || (!task_.isolates_failures && error.info.code != error_code::lock_timeout))
    throw user_error(error.info);
  throw batch_rejected_error(error.info, std::move(rejected));
}

void batch_queue::write_batch(const batch& dequeued) {
  const auto start_time = steady_clock::now();
  const bool has_changes = !dequeued.changes.empty();
  session_.get_target().begin();
  try {
    drift_ += destination_.write_batch(dequeued.changes.view(), *dequeued.routes);
    if (has_changes) failpoint("apply-written");
    dequeued.end ? commit(*dequeued.end) : void(session_.get_target().run({}));
  } catch (const index_entry_too_large_error&) {
    throw;
  } catch (const table_write_error& error) {
    throw_rejection(error, {error.table}, *dequeued.routes);
  } catch (const user_error& error) {
    throw_rejection(error, destination_.list_changed_tables(dequeued.changes.view()), *dequeued.routes);
  }
  if (!has_changes) return;
  failpoint("apply-committed");
  record_batch_duration(task_.metrics, steady_clock::now() - start_time);
}

void batch_queue::commit(const commit_point& end) {
  const auto source_now = std::chrono::system_clock::now().time_since_epoch() + task_.source.clock_offset;
  const std::chrono::duration<double> lag = source_now - std::chrono::microseconds(end.source_unix_microseconds);
  const double lag_seconds = end.source_unix_microseconds == 0 ? 0 : std::max(lag.count(), 0.0);
  session_.get_target().begin();
  destination_.commit_checkpoint(end.reached, lag_seconds, std::exchange(drift_, 0));
  task_.metrics.lag_seconds = lag_seconds;
  committed_position_ = end.reached.at.get_coordinate();
  on_commit_(committed_position_);
}

}  // namespace penstock
