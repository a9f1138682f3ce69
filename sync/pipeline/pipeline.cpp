#include "sync/pipeline/pipeline.hpp"

namespace penstock {
namespace {

// Whether a pipeline has work to do to get from one state to the other.
bool requires_work(const state::task_record& from, const state::task_record& to) {
  return from.definition_number != to.definition_number || from.last_reload != to.last_reload ||
         from.paused != to.paused;
}

}  // namespace

pipeline::pipeline(task_context& task, pipeline_setup setup, const recovery_hints& hints, error_group& errors,
                   std::function<void()> on_progress)
    : task_(task),
      recovery_hints_(hints),
      errors_(errors),
      on_progress_(std::move(on_progress)),
      open_destination_(setup.open_destination),
      startup_hints_(std::move(setup.hints)),
      database_(setup.state_session->get_server()),
      session_(task, database_, errors.get_stop_token(), std::move(setup.state_session)),
      destination_(setup.open_destination(task, session_)),
      prefetcher_(errors),
      scheduler_(task, *destination_, database_, errors, on_worker_event_),
      queue_(task, session_, *destination_, errors, [this](binlog_coordinate position) {
        scheduler_.set_committed_position(position);
        {
          const std::scoped_lock lock(mutex_);
          progress_.committed = position;
        }
        on_progress_();
      }) {}

void pipeline::set_desired_state(const state::task_record& desired_state, std::size_t worker_count) {
  scheduler_.set_worker_count(worker_count);
  scheduler_.set_paused(desired_state.paused);
  {
    const std::scoped_lock lock(mutex_);
    if (desired_state_ && !requires_work(*desired_state_, desired_state)) return;
    desired_state_ = std::make_shared<const state::task_record>(desired_state);
    progress_.is_reconciled = progress_.is_copied = progress_.is_paused = false;
  }
  notify_pending_work();
}

std::shared_ptr<const state::task_record> pipeline::get_desired_state() {
  const std::scoped_lock lock(mutex_);
  return desired_state_;
}

pipeline_progress pipeline::get_progress() {
  const std::scoped_lock lock(mutex_);
  return progress_;
}

void pipeline::notify_pending_work() {
  {
    const std::scoped_lock lock(mutex_);
    has_pending_work_ = true;
  }
  work_notified_.notify_one();
  prefetcher_.interrupt_wait();
}

void pipeline::run() {
  source_ = task_.connect_source(errors_.get_stop_token());
  const auto desired_state = get_desired_state();
  std::unique_lock session_lock = queue_.acquire_session();
  pipeline_startup startup =
      prepare_startup(task_, session_, *source_, *desired_state, std::exchange(startup_hints_, {}));
  session_lock.unlock();
  const position start_position = startup.state.resume.at;

  const std::function<void()> on_boundary = [this] {
    if (has_pending_work_.load(std::memory_order_relaxed) || coordinator_->needs_advance(processor_->get_coordinate()))
      process_pending_work();
  };
  // An edit may start a reload, which the progress must show before it shows the edit's commit.
  const auto on_barrier = [this] {
    const std::scoped_lock lock(mutex_);
    progress_.is_reconciled = false;
  };
  processor_.emplace(task_, *source_, *destination_, queue_, startup.state.resume, recovery_hints_.rolled_back_events,
                     on_barrier, errors_.get_stop_token());
  coordinator_.emplace(
      pipeline_components{task_, recovery_hints_, errors_, database_, open_destination_, on_worker_event_, session_,
                          *source_, *destination_, queue_, scheduler_, *processor_},
      std::move(startup), desired_state->databases, desired_state->paused);
  process_pending_work();

  if (task_.follows_binlog) prefetcher_.start(task_.spec.source, start_position);
  for (byte_buffer events; true; prefetcher_.wait_for_events(events, std::chrono::seconds(1))) {
    processor_->process_events(events.view(), *coordinator_, on_boundary);
    if (scheduler_.has_finished_loads() || coordinator_->has_due_retries()) has_pending_work_ = true;
    if (processor_->is_between_transactions()) on_boundary();
  }
}

void pipeline::process_pending_work() {
  for (bool has_work = true; has_work;) {
    has_pending_work_ = false;
    const auto desired_state = get_desired_state();
    coordinator_->set_paused(desired_state->paused);
    coordinator_->reconcile_desired_state(*desired_state);
    if (!desired_state->paused) coordinator_->advance_loads();
    has_work = desired_state->paused || has_pending_work_ || coordinator_->needs_advance(processor_->get_coordinate());
    if (desired_state->paused || !has_work) publish_progress(*desired_state);
    if (!desired_state->paused) continue;
    std::unique_lock lock(mutex_);
    if (!work_notified_.wait(lock, errors_.get_stop_token(), [&] { return has_pending_work_.load(); }))
      throw interrupted_error();
  }
}

void pipeline::publish_progress(const state::task_record& reconciled_state) {
  std::int64_t table_count = 0;
  std::int64_t streaming_count = 0;
  bool is_copied = true;
  bool are_all_streaming = true;  // key tables included
  for (const auto& [id, entry] : coordinator_->get_editor().get_catalog().objects) {
    table_count += entry.is_user_table() ? 1 : 0;
    streaming_count += entry.is_user_table() && entry.state == table_state::streaming ? 1 : 0;
    are_all_streaming = are_all_streaming && (!entry.is_selected() || entry.state == table_state::streaming);
    is_copied = is_copied && !is_pending(entry.state) && entry.state != table_state::loading;
  }
  task_.metrics.tables += table_count - std::exchange(reported_table_count_, table_count);
  task_.metrics.tables_streaming += streaming_count - std::exchange(reported_streaming_count_, streaming_count);
  {
    const std::scoped_lock lock(mutex_);
    const bool is_current = !requires_work(reconciled_state, *desired_state_);
    progress_ = {
        .committed = progress_.committed,
        .definition_number = reconciled_state.definition_number,
        .has_started = true,
        .is_copied = is_current && is_copied,
        .is_reconciled = is_current && are_all_streaming && coordinator_->get_editor().get_record().deferrals.empty(),
        .is_paused = is_current && reconciled_state.paused};
  }
  on_progress_();
}

}  // namespace penstock
