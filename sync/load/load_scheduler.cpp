#include "sync/load/load_scheduler.hpp"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "connectors/mysql/snapshot.hpp"

namespace penstock {

using std::chrono::steady_clock;

load_scheduler::load_scheduler(task_context& task, const destination& output, const postgres::endpoint& database,
                               error_group& errors, std::function<void()> on_event)
    : task_(task),
      destination_(output),
      on_event_(std::move(on_event)),
      stop_(errors.get_stop_token()),
      lock_monitor_(task, errors, [this](const auto& read) { handle_lock_conflict(read); }),
      pool_(task, database, errors) {}

void load_scheduler::add_job(const load_ptr& active, job_kind kind, job_function job, std::int64_t order) {
  auto run_job = [this, active, job = std::move(job)](apply_session& session) {
    gate_.wait_while_paused(session.get_stop_token());
    try {
      job(session, *destination_.open_load_writer(session, *active));
    } catch (const bigint_overflow_error&) {
      throw;
    } catch (const index_entry_too_large_error&) {
      throw;
    } catch (const user_error& error) {
      report_failure(*active, error);
    }
  };
  pool_.add_job({{std::to_underlying(kind), order}, active->lease.load, active->stop.get_token(), std::move(run_job)});
}

void load_scheduler::report_failure(load& failed, const user_error& error) {
  const std::string subject = failed.tables.front().plan->source.name.to_text() +
                              (failed.tables.size() > 1 ? " and the tables that are loaded with it" : "");
  load_failure failure{failed.lease.load, failed.list_objects(),
                       error.add_context("cannot load " + subject, "resolve this error, or add the table to exclude")};
  failure.duration = steady_clock::now() - failed.start_time;
  if (task_.follows_binlog) failure.binlog_end = mysql::read_binlog_end(*task_.connect_source(stop_), task_.source);
  failed.stop.request_stop();
  {
    const std::scoped_lock lock(mutex_);
    failures_.push_back(std::move(failure));
  }
  on_event_();
}

void load_scheduler::handle_lock_conflict(const metadata_lock_monitor::table_read& read) {
  const std::string message = fmt::format(
      "a statement on the source waits for a metadata lock on {}, so its copy is canceled", read.table.to_text());
  if (!task_.follows_binlog) throw transient_error(message);  // all loads share the snapshot that holds the lock
  std::unique_lock lock(mutex_);
  const auto found = loads_.find(read.load);
  if (found == loads_.end()) return;
  const load_ptr blocking = found->second;
  lock.unlock();
  if (!blocking->stop.request_stop()) return;
  spdlog::warn("{}; it will resume", message);
  lock.lock();
  events_.interrupted.push_back(read.load);
  lock.unlock();
  on_event_();
}

void load_scheduler::start_loads(std::vector<state::load_record> records,
                                 const std::shared_ptr<const routing_table>& routes, const catalog& tables) {
  if (!records.empty() && !task_.follows_binlog && !shared_snapshot_) {
    shared_snapshot_ = task_.connect_source(stop_, apply_session::source_read_timeout);
    mysql::open_snapshot(*shared_snapshot_);
  }
  std::vector<load_ptr> started;
  for (state::load_record& record : records) {
    const load_ptr& active =
        started.emplace_back(std::make_shared<load>(std::move(record), routes, tables, task_.follows_binlog));
    for (table_load& table : active->tables) {
      if (table.record.step >= state::load_step::copied) continue;
      table.rows_remaining = static_cast<std::int64_t>(table.record.rows_expected - table.record.rows_copied);
      task_.metrics.rows_remaining += table.rows_remaining;
    }
    active->pending_job_count = active->groups.size();
    const std::scoped_lock lock(mutex_);
    loads_[active->lease.load] = active;
    copying_loads_.insert(active->lease.load);
    completion_interval_ = std::min<std::size_t>(tables.objects.size(), 10'000) * std::chrono::microseconds(100);
  }
  // The largest first, so that none runs alone at the end.
  std::ranges::stable_sort(started, std::greater{},
                           [](const load_ptr& active) { return active->tables.front().record.rows_expected; });
  const auto barrier = std::make_shared<visibility_barrier>();
  for (const load_ptr& active : started) {
    // Collected first, because a scheduled group changes the counts of its children.
    std::vector<snapshot_group*> roots;
    for (snapshot_group& group : active->groups) {
      if (group.pending_parent_count == 0) roots.push_back(&group);
    }
    for (snapshot_group* root : roots) schedule_group(active, *root, barrier);
    if (active->groups.empty()) {
      add_job(active, job_kind::index,
              [this, active](apply_session&, load_writer& writer) { schedule_indexes(active, writer); });
    }
  }
}

void load_scheduler::schedule_indexes(const load_ptr& active, const load_writer& writer) {
  std::unique_lock lock(mutex_);
  copying_loads_.erase(active->lease.load);
  events_.copied.push_back(active);
  const bool was_last_copy = copying_loads_.empty();
  lock.unlock();
  if (was_last_copy) on_event_();
  const std::vector<load_index> indexes = writer.list_indexes();
  active->pending_job_count = indexes.size() + 1;
  for (const load_index index : indexes) {
    add_job(active, job_kind::index, [this, active, index](apply_session&, load_writer& index_writer) {
      // A parallel build uses more CPU time in total, so it helps only when nothing is being copied.
      index_writer.build_index(index, !is_copying());
      end_index_job(active);
    });
  }
  end_index_job(active);
}

void load_scheduler::end_index_job(const load_ptr& active) {
  if (--active->pending_job_count > 0) return;
  std::unique_lock lock(mutex_);
  loads_by_high_watermark_.emplace(active->get_high_watermark(), active);
  const binlog_coordinate position = committed_position_;
  lock.unlock();
  set_committed_position(position);
}

void load_scheduler::set_committed_position(binlog_coordinate position) {
  const std::scoped_lock lock(mutex_);
  committed_position_ = std::max(committed_position_, position);
  while (!loads_by_high_watermark_.empty() && loads_by_high_watermark_.begin()->first <= committed_position_) {
    const load_ptr active = std::move(loads_by_high_watermark_.extract(loads_by_high_watermark_.begin()).mapped());
    add_job(active, job_kind::finish, [this, active](apply_session&, load_writer& writer) {
      writer.finish_load();
      {
        const std::scoped_lock events_lock(mutex_);
        events_.finished.push_back(active);
      }
      if (has_finished_loads()) on_event_();
    });
  }
}

void load_scheduler::stop_load(load_id id) {
  std::unique_lock lock(mutex_);
  const auto node = loads_.extract(id);
  lock.unlock();
  if (!node) return;
  const load_ptr& stopped = node.mapped();
  stopped->stop.request_stop();
  pool_.remove_jobs(id);
  for (table_load& table : stopped->tables) task_.metrics.rows_remaining -= table.rows_remaining.exchange(0);
  lock.lock();
  copying_loads_.erase(id);
  std::erase(events_.copied, stopped);
  std::erase(events_.finished, stopped);
  std::erase_if(loads_by_high_watermark_, [&](const auto& waiting) { return waiting.second == stopped; });
  std::erase_if(failures_, [&](const load_failure& failure) { return failure.load == id; });
}

void load_scheduler::stop_resumable_loads() {
  std::vector<load_id> resumable;
  std::unique_lock lock(mutex_);
  for (const auto& [id, active] : loads_) {
    const bool has_snapshot =
        !task_.follows_binlog || std::ranges::any_of(active->tables, &table_load::needs_consistent_snapshot);
    if (!has_snapshot || !copying_loads_.contains(id)) resumable.push_back(id);
  }
  lock.unlock();
  for (const load_id id : resumable) stop_load(id);
}

bool load_scheduler::has_load(load_id id) {
  const std::scoped_lock lock(mutex_);
  return loads_.contains(id);
}

bool load_scheduler::has_finished_loads() {
  const std::scoped_lock lock(mutex_);
  if (events_.finished.empty()) return false;
  return events_.finished.size() == loads_.size() ||
         (task_.follows_binlog && steady_clock::now() > last_completion_time_ + completion_interval_);
}

load_events load_scheduler::take_events(std::size_t max_finished_count) {
  const bool takes_finished_loads = has_finished_loads();
  const std::scoped_lock lock(mutex_);
  load_events taken{.copied = std::exchange(events_.copied, {}), .interrupted = std::exchange(events_.interrupted, {})};
  if (!takes_finished_loads) return taken;
  std::vector<load_ptr>& finished = events_.finished;
  if (finished.size() <= max_finished_count) last_completion_time_ = steady_clock::now();
  const auto first = finished.end() - static_cast<std::ptrdiff_t>(std::min(max_finished_count, finished.size()));
  taken.finished.assign(first, finished.end());
  finished.erase(first, finished.end());
  for (const load_ptr& active : taken.finished) loads_.erase(active->lease.load);
  return taken;
}

std::vector<state::copy_progress> load_scheduler::list_copy_progress() {
  std::vector<state::copy_progress> progress;
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, active] : loads_) {
    for (const table_load& table : active->tables) {
      if (table.rows_read > 0 && copying_loads_.contains(id))
        progress.push_back({id, table.record.object, table.record.rows_copied + table.rows_read});
    }
  }
  return progress;
}

std::vector<load_failure> load_scheduler::list_failures() {
  const std::scoped_lock lock(mutex_);
  return failures_;
}

bool load_scheduler::is_copying() {
  const std::scoped_lock lock(mutex_);
  return !copying_loads_.empty();
}

}  // namespace penstock
