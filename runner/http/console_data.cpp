#include "runner/http/console_data.hpp"

#include <boost/json.hpp>

#include "runner/config/task_text.hpp"
#include "runner/http/prometheus_metrics.hpp"
#include "runner/output/reports.hpp"
#include "runner/output/terminal.hpp"
#include "sync/runtime/error_group.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;
namespace json = boost::json;

constexpr std::size_t max_samples = 600;
constexpr std::size_t displayed_event_count = 100;

// State of format 1 has only the full text, which may quote row data.
std::string get_displayed_error(const std::string& redacted_text, std::string_view command) {
  if (!redacted_text.empty()) return redacted_text;
  return fmt::format("an earlier version of penstock stored this message; penstock {} prints it", command);
}

json::value read_report_json(task_service& service, report_kind kind) {
  const auto report = service.get_report(kind);
  if (!report) return nullptr;
  return json::object{{"time", format_time(report->unix_seconds)}, {"report", json::parse(report->body)}};
}

json::array read_history_json(task_service& service) {
  json::array history;
  for (state::modification& modification : service.list_modifications()) {
    if (!modification.reason.empty())
      modification.reason = get_displayed_error(modification.redacted_reason, "history");
    history.push_back(to_json_object(modification));
  }
  return history;
}

}  // namespace

console_data::console_data(const task_spec& spec, const task_metrics& metrics)
    : spec_(spec),
      metrics_(metrics),
      sampler_([this](const std::stop_token& stop) { run_sampler(stop); }),
      service_(spec, sampler_.get_stop_token()) {}

void console_data::run_sampler(const std::stop_token& stop) {
  try {
    for (; true; sleep_for(1s, stop)) {
      const std::scoped_lock lock(samples_mutex_);
      samples_.push_back({metrics_.lag_seconds, metrics_.rows_copied,
                          metrics_.rows_inserted + metrics_.rows_updated + metrics_.rows_deleted});
      if (samples_.size() > max_samples) samples_.pop_front();
    }
  } catch (const interrupted_error&) {
    return;
  }
}

void console_data::refresh_status() {
  if (clock::now() < refresh_time_ + 900ms) return;
  try {
    status_ = service_.get_status(displayed_event_count);
    if (status_->error) status_->error = get_displayed_error(status_->redacted_error, "status");
    for (object_report& object : status_->objects) {
      if (object.error) object.error = object.redacted_error;
    }
    for (state::task_event& event : status_->events) event.text = event.redacted_text;
  } catch (const std::runtime_error&) {
    status_.reset();
    service_.disconnect();
  }
  refresh_time_ = clock::now();
}

std::string console_data::format_metrics() {
  const std::scoped_lock lock(mutex_);
  refresh_status();
  const clock::time_point now = clock::now();
  if (status_) {
    visible_until_ = now - std::chrono::duration_cast<clock::duration>(
                               std::chrono::duration<double>(status_->lag_seconds.value_or(0)));
  }
  return penstock::format_metrics(spec_.name, metrics_, status_ ? &*status_ : nullptr,
                                  std::chrono::duration<double>(now - visible_until_).count());
}

std::string console_data::format_page_json() {
  const std::scoped_lock lock(mutex_);
  refresh_status();
  if (!status_) throw transient_error("cannot read the task's state");
  json::array phases;
  for (const phase task_phase : spec_.definition.phases)
    phases.emplace_back(split(phase_names, ' ').at(std::to_underlying(task_phase)));
  json::object document{{"source", make_printable(spec_.source.to_display_text())},
                        {"target", make_printable(spec_.target.to_display_text())},
                        {"is_active", metrics_.holds_task_lock.load()},
                        {"phases", phases},
                        {"status", to_json_object(*status_)},
                        {"history", read_history_json(service_)},
                        {"precheck", read_report_json(service_, report_kind::precheck)},
                        {"verification", read_report_json(service_, report_kind::verification)}};
  json::array& samples = document["samples"].emplace_array();
  const std::scoped_lock samples_lock(samples_mutex_);
  for (const metrics_sample& sample : samples_)
    samples.push_back(json::array{sample.lag_seconds, sample.rows_copied, sample.rows_streamed});
  return serialize_json(document);
}

}  // namespace penstock
