#include "runner/http/prometheus_metrics.hpp"

#include <re2/re2.h>

#include "runner/output/terminal.hpp"

namespace penstock {
namespace {

std::string escape_label_value(const std::string& text) {
  std::string escaped = make_printable(text);
  RE2::GlobalReplace(&escaped, R"(["\\])", R"(\\\0)");
  return escaped;
}

class metrics_writer {
 public:
  explicit metrics_writer(const std::string& task) : task_label_(escape_label_value(task)) {}

  metrics_writer& add_family(std::string_view name, std::string_view type, std::string_view help) {
    family_name_ = name;
    text += fmt::format("# HELP penstock_{0} {1}\n# TYPE penstock_{0} {2}\n", name, help, type);
    return *this;
  }

  template <class number>
  metrics_writer& add_sample(const number& value, std::string_view labels = "", std::string_view suffix = "") {
    text += fmt::format("penstock_{}{}{{task=\"{}\"{}{}}} {}\n", family_name_, suffix, task_label_,
                        labels.empty() ? "" : ",", labels, +value);
    return *this;
  }

  std::string text;

 private:
  std::string task_label_;
  std::string_view family_name_;
};

void add_batch_histogram(metrics_writer& writer, const task_metrics& metrics) {
  writer.add_family("batch_duration_seconds", "histogram", "Time to apply one batch of changes.");
  std::uint64_t count = 0;
  for (std::size_t i = 0; i < metrics.batch_counts.size(); ++i) {
    const auto& bounds = task_metrics::batch_seconds_bounds;
    writer.add_sample(count += metrics.batch_counts.at(i),
                      fmt::format("le=\"{}\"", i < bounds.size() ? fmt::to_string(bounds.at(i)) : "+Inf"), "_bucket");
  }
  writer.add_sample(static_cast<double>(metrics.batch_microseconds) / 1e6, "", "_sum").add_sample(count, "", "_count");
}

void add_status_metrics(metrics_writer& writer, const task_status& status) {
  writer.add_family("state", "gauge", "1 for the current state of the task.");
  for (const std::string& state :
       split("not_started running modifying merging retrying paused stopped failed completed", ' '))
    writer.add_sample(state == status.state, fmt::format("state=\"{}\"", state));
  writer.add_family("blocked_tables", "gauge", "Tables that the target rejects, or that wait for a lock.")
      .add_sample(status.blocked_table_count);
  writer.add_family(
      "table_lag_seconds", "gauge",
      "Replication lag of each table that was live and is not. The others have no more than lag_seconds.");
  for (const object_report& object : status.objects) {
    if (object.lag_seconds && object.state != "live")
      writer.add_sample(*object.lag_seconds, fmt::format(R"(table="{}")", escape_label_value(object.source)));
  }
  writer.add_family("backlog_bytes", "gauge", "Size of the changes queued for tables that are loading or blocked.")
      .add_sample(status.backlog_bytes);
  writer.add_family("drift_rows_total", "counter", "Target rows that other clients had changed.")
      .add_sample(status.drift);
  writer.add_family("altered_values", "gauge", "Unrepresentable values that were substituted.")
      .add_sample(status.altered_values);
}

}  // namespace

std::string format_metrics(const std::string& task, const task_metrics& metrics, const task_status* status,
                           double lag_seconds) {
  metrics_writer writer(task);
  writer
      .add_family("active", "gauge", "1 if this runner holds the task's lock, 0 if it is a standby or is reconnecting.")
      .add_sample(metrics.holds_task_lock);
  writer.add_family("target_up", "gauge", "1 if the task's state could be read.").add_sample(status != nullptr);
  writer.add_family("lag_seconds", "gauge", "Age of the oldest source commit that readers cannot see.")
      .add_sample(lag_seconds);
  if (status != nullptr) add_status_metrics(writer, *status);
  writer.add_family("tables", "gauge", "Selected tables.")
      .add_sample(metrics.tables_streaming, R"(state="live")")
      .add_sample(metrics.tables - metrics.tables_streaming, R"(state="loading")");
  writer.add_family("rows_total", "counter", "Rows that this runner has read from the source.")
      .add_sample(metrics.rows_copied, R"(phase="copy",operation="insert")")
      .add_sample(metrics.rows_inserted, R"(phase="incremental",operation="insert")")
      .add_sample(metrics.rows_updated, R"(phase="incremental",operation="update")")
      .add_sample(metrics.rows_deleted, R"(phase="incremental",operation="delete")");
  writer.add_family("bytes_total", "counter", "Bytes of row data that this runner has read from the source.")
      .add_sample(metrics.bytes_copied, R"(phase="copy")")
      .add_sample(metrics.bytes_streamed, R"(phase="incremental")");
  writer.add_family("ddl_statements_total", "counter", "DDL statements replicated.")
      .add_sample(metrics.statements_replayed);
  writer.add_family("reloads_total", "counter", "Reloads of live tables.").add_sample(metrics.reloads);
  writer.add_family("retries_total", "counter", "Transient errors that were retried.").add_sample(metrics.retries);
  add_batch_histogram(writer, metrics);
  return writer.text;
}

}  // namespace penstock
