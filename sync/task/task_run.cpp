#include "sync/task/task_run.hpp"

#include <spdlog/spdlog.h>

#include "connectors/postgres/introspection.hpp"
#include "connectors/state/migrations.hpp"
#include "connectors/state/runner_lock.hpp"
#include "sync/destinations/postgres/postgres_destination.hpp"
#include "sync/precheck/server_checks.hpp"
#include "sync/runtime/failpoint.hpp"
#include "sync/task/task_lifecycle.hpp"
#include "sync/task/task_status.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

constexpr auto poll_interval = 200ms;
// Pipelines pause between source transactions, and keep their snapshots and binlog connections. The run restarts, which
// rolls back and releases all that, if they do not pause in time, or if the pause lasts long enough to burden the
// source.
constexpr std::chrono::seconds pause_timeout = 2s;
constexpr std::chrono::seconds max_pause_with_snapshots = 10min;

modification_progress get_modification_progress(const pipeline_progress& slowest, const state::task_record& record) {
  if (!slowest.has_started || slowest.definition_number != record.definition_number)
    return modification_progress::behind;
  if (slowest.is_reconciled) return modification_progress::reconciled;
  return slowest.is_copied ? modification_progress::merging : modification_progress::copying;
}

}  // namespace

task_run::~task_run() {
  errors_.stop();
  threads_.clear();
  pipelines_.clear();
  task_metrics& metrics = retry_state_.metrics;
  metrics.holds_task_lock = false;
  metrics.tables = metrics.tables_streaming = metrics.rows_remaining = 0;
}

bool task_run::should_release_task(const state::task_record& record) {
  const run_mode mode = retry_state_.options.mode;
  retry_state_.was_cutover_requested = retry_state_.was_cutover_requested && record.cutover_requested;
  const bool has_lost_task =
      lifecycle::has_ended(record) ||
      (record.cutover_requested && !retry_state_.was_cutover_requested && mode != run_mode::cutover);
  if (has_lost_task && mode == run_mode::migrate)
    throw precondition_error({.message = "another command has ended the task", .hint = "run status for its state"});
  if (has_lost_task) spdlog::info("the task is being cut over; this runner exits");
  return has_lost_task;
}

std::unique_ptr<postgres::session> task_run::acquire_database_lock(const std::string& database) {
  auto target = postgres::connect_or_create(connections_.spec.target.with_database(database), errors_.get_stop_token());
  const run_mode mode = retry_state_.options.mode;
  const auto start_time = clock::now();
  for (bool has_logged_standby = false; !state::try_lock(*target, connections_.spec.name);) {
    const state::task_record record = connections_.read_task_record();
    if (should_release_task(record)) return nullptr;
    if (mode == run_mode::cutover && !record.cutover_requested)
      connections_.get_store().update(lifecycle::request_cutover);
    if (mode == run_mode::catch_up && !record.paused &&
        (has_reached(connections_, record, retry_state_.stop_position) ||
         (find_blocking_error(connections_, record) && connections_.get_store().has_runner()))) {
      wait_for_task(connections_, std::nullopt);
      return nullptr;
    }
    const auto wait_duration = clock::now() - start_time;
    if (mode == run_mode::migrate && wait_duration > 3s)
      throw precondition_error({.message = fmt::format("a runner holds the lock of task {}", connections_.spec.name),
                                .hint = "stop that runner first, or end the task with cutover"});
    if (wait_duration > 1s && !std::exchange(has_logged_standby, true))
      spdlog::info("another runner holds the task's lock; this runner is a standby");
    if (state::terminate_stale_lock_holder(*target, connections_.spec.name))
      spdlog::warn("the active runner is unresponsive; terminated its session to take over");
    retry_state_.source_schema.reset();
    sleep_for(wait_duration < 1s ? 10ms : poll_interval, connections_.stop);
  }
  state::prepare_format(*target);
  const auto query_start_time = clock::now();
  target->query("SELECT");
  round_trip_ = clock::now() - query_start_time;
  return target;
}

void task_run::publish_desired_state(const state::task_record& record) {
  context_->limiter.set_limits(record.tuning.rows_per_second, record.tuning.bytes_per_second);
  context_->stop_at_unfit_values = record.tuning.stop_at_unfit_values;
  const std::size_t workers = std::max<std::size_t>(
      get_worker_count(record.tuning, std::max(round_trip_, connections_.get_server_info().round_trip)) /
          pipelines_.size(),
      1);
  for (pipeline& database_pipeline : pipelines_) database_pipeline.set_desired_state(record, workers);
}

void task_run::start_pipelines(std::unique_ptr<postgres::session> state_session) {
  context_.emplace(connections_.spec, connections_.get_server_info(), retry_state_.follows_binlog,
                   record_.created_unix_seconds, retry_state_.metrics);
  context_->isolates_failures = retry_state_.options.mode == run_mode::follow;
  const auto on_progress = [this] {
    if (!needs_progress_updates_.load(std::memory_order_relaxed)) return;
    const std::scoped_lock lock(mutex_);
    has_progress_update_ = true;
    progress_condition_.notify_one();
  };
  const std::string state_database = connections_.get_state_database();
  std::vector<pipeline_setup> setups;
  for (const std::string& database : record_.databases) {
    auto session = database == state_database ? std::exchange(state_session, nullptr) : acquire_database_lock(database);
    if (!session) throw interrupted_error();
    pipeline_setup& setup = setups.emplace_back(std::move(session), open_postgres_destination);
    if (database != state_database && !connections_.get_store(database).read_pipeline_status())
      setup.hints.sibling = connections_.load_pipeline(state_database);
  }
  for (pipeline_setup& setup : setups) {
    setup.hints.source_schema = retry_state_.source_schema;
    pipelines_.emplace_back(*context_, std::move(setup), retry_state_.hints, errors_, on_progress);
  }
  retry_state_.source_schema.reset();
  publish_desired_state(record_);
  for (pipeline& database_pipeline : pipelines_)
    threads_.emplace_back(
        [this, &database_pipeline] { errors_.run_and_capture_error([&] { database_pipeline.run(); }); });
}

pipeline_progress task_run::get_slowest_progress() {
  pipeline_progress slowest = pipelines_.front().get_progress();
  for (pipeline& database_pipeline : pipelines_ | std::views::drop(1)) {
    const pipeline_progress other = database_pipeline.get_progress();
    slowest = {
        std::min(slowest.committed, other.committed), std::min(slowest.definition_number, other.definition_number),
        slowest.has_started && other.has_started,     slowest.is_copied && other.is_copied,
        slowest.is_reconciled && other.is_reconciled, slowest.is_paused && other.is_paused};
  }
  return slowest;
}

void task_run::record_start(const pipeline_progress& slowest) {
  if (!slowest.has_started) return;
  if (!std::exchange(has_recorded_start_, true)) {
    connections_.get_store().update([&](state::task_record& record) {
      lifecycle::record_start(record, slowest.is_paused);
      record.source = connections_.spec.source.to_display_text();
      if (!state::has_full_reload_request(record_, 0) || !record_.paused) record.lost_position = false;
    });
    if (record_.paused) spdlog::info("the task is paused");
    retry_state_.has_streamed = true;
    retry_state_.metrics.is_retrying = false;
  }
  if (slowest.is_reconciled && !record_.paused && retry_state_.options.mode == run_mode::follow &&
      !std::exchange(retry_state_.has_logged_streaming, true)) {
    spdlog::info("all {} tables are live; replicating from the binlog", retry_state_.metrics.tables.load());
  }
}

void task_run::begin_finalization() {
  const run_mode mode = retry_state_.options.mode;
  if (mode == run_mode::catch_up) return connections_.get_store().flush();
  if (retry_state_.options.before_finalization) retry_state_.options.before_finalization();
  connections_.get_store().update(
      [&](state::task_record& record) { lifecycle::begin_finalization(record, mode == run_mode::cutover); });
  failpoint("finishing-begun");
}

std::optional<task_run::outcome> task_run::supervise() {
  const state::task_record record = connections_.read_task_record();
  if (should_release_task(record)) return outcome::done;
  if (record.databases != record_.databases) return outcome::restart;
  if (std::exchange(record_.paused, record.paused) != record.paused) {
    pause_time_ = record.paused ? std::optional(clock::now()) : std::nullopt;
    has_recorded_start_ = has_recorded_start_ && record.paused;
  }
  if (clock::now() > lock_check_time_ + 10s) {
    if (connections_.get_store().is_lock_holder_idle())
      throw transient_error(fmt::format("the writer connection to database {} sent no request for 60 s",
                                        connections_.get_state_database()));
    lock_check_time_ = clock::now();
  }
  publish_desired_state(record);
  for (const auto& [database, database_pipeline] : std::views::zip(record_.databases, pipelines_))
    connections_.get_store(database).save_copy_progress(database_pipeline.list_copy_progress());
  const pipeline_progress slowest = get_slowest_progress();
  record_start(slowest);
  if (pause_time_ && clock::now() - *pause_time_ > (slowest.is_paused ? max_pause_with_snapshots : pause_timeout))
    return outcome::restart;
  if (slowest.is_paused && !record.runner_paused) {
    connections_.get_store().update(lifecycle::acknowledge_pause);
    if (pause_time_) spdlog::info("the task is paused");
  }
  const modification_progress task_progress = get_modification_progress(slowest, record);
  if (advance_modification(connections_.get_store(), record, task_progress)) return supervise();
  const bool is_caught_up =
      task_progress == modification_progress::reconciled && slowest.committed >= retry_state_.stop_position;
  if (retry_state_.options.mode == run_mode::follow || !is_caught_up) return std::nullopt;
  if (const auto last = connections_.get_store().read_last_modification(); last && last->is_in_progress())
    return std::nullopt;
  begin_finalization();
  return outcome::done;
}

task_run::outcome task_run::run() {
  if (retry_state_.follows_binlog) require_no_binlog_filters(connections_);
  if (connections_.get_server_info().identity != retry_state_.stop_position_server && retry_state_.follows_binlog) {
    retry_state_.stop_position = connections_.read_binlog_end();
    retry_state_.stop_position_server = connections_.get_server_info().identity;
  }
  auto state_session = acquire_database_lock(connections_.get_state_database());
  if (!state_session || should_release_task(connections_.read_task_record())) return outcome::done;
  connections_.get_store().update([&](state::task_record& record) {
    lifecycle::begin_run(record, retry_state_.options.mode == run_mode::cutover);
  });
  retry_state_.was_cutover_requested = false;
  retry_state_.metrics.holds_task_lock = true;
  // A pending modification may resolve the last failure, so it starts before that binlog event is read again.
  record_ = connections_.read_task_record();
  const auto has_definition = [&](const std::string& database) {
    const auto status = connections_.get_store(database).read_pipeline_status();
    return !status || status->definition_number == record_.definition_number;
  };
  const auto last = connections_.get_store().read_last_modification();
  if (last && last->status == state::modification_status::pending &&
      std::ranges::all_of(record_.databases, has_definition)) {
    advance_modification(connections_.get_store(), record_, modification_progress::copying);
    record_ = connections_.read_task_record();
  }
  start_pipelines(std::move(state_session));

  for (auto next_poll_time = clock::now(); !errors_.get_stop_token().stop_requested();) {
    // Pipelines notify this thread of commits only until they have caught up; after that it polls.
    const pipeline_progress slowest = get_slowest_progress();
    const bool has_reached_stop_position =
        retry_state_.options.mode == run_mode::follow || slowest.committed >= retry_state_.stop_position;
    if (clock::now() >= next_poll_time || (slowest.is_reconciled && has_reached_stop_position && !was_caught_up_) ||
        (slowest.has_started && !has_recorded_start_)) {
      if (const auto result = supervise()) return *result;
      next_poll_time = clock::now() + poll_interval;
    }
    was_caught_up_ = slowest.is_reconciled && has_reached_stop_position;
    needs_progress_updates_ = !was_caught_up_;
    std::unique_lock lock(mutex_);
    progress_condition_.wait_until(lock, errors_.get_stop_token(), next_poll_time,
                                   [&] { return std::exchange(has_progress_update_, false); });
  }
  errors_.rethrow_first_error();
  throw interrupted_error();
}

}  // namespace penstock
